"""A Playwright test of one page. Run it under `stream-harness proxy --control ... --`."""

import os
import shutil
import sys

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    control = playwright.request.new_context(base_url=os.environ["STREAM_HARNESS_CONTROL"] + "/")
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

    assert control.post("faults", data={"faults": ["cut:event=3"]}).ok
    page.goto(f"{os.environ['STREAM_HARNESS_URL']}/{sys.argv[1]}")
    text = page.locator("#answer[aria-busy=false]").inner_text()
    result = control.post("shown", data={"text": text}).json()
    assert result["verdict"] == "pass", [finding["message"] for finding in result["findings"]]
