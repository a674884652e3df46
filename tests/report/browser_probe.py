"""Opens each page named in Chromium, and prints what it saw as JSON.

It runs in .peers/browser, which has Playwright.
"""

import json
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

QUIET = [
    *("--disable-gpu", "--disable-quic", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
COLOURS = "[getComputedStyle(document.body).backgroundColor, getComputedStyle(document.body).color]"
OPEN = "[...document.querySelectorAll('.card')].map(card => card.open)"


def probe(browser, path):
    page = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.goto(Path(path).as_uri())
    seen = {"requests": requests, "complaints": complaints, "open": page.evaluate(OPEN)}
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        seen[scheme] = page.evaluate(COLOURS)
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.matches('.card > summary')"):
            break
    page.keyboard.press("Enter")
    seen["open_after_enter"] = page.evaluate(OPEN)
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    page.set_viewport_size({"width": 360, "height": 700})
    seen["narrow_width"] = page.evaluate("document.documentElement.scrollWidth")
    seen["text"] = page.inner_text("body")
    seen["foreign_elements"] = page.locator("script:not(body > script, #data), img, iframe").count()
    return seen


with sync_playwright() as playwright:
    chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
    json.dump([probe(chromium, path) for path in sys.argv[1:]], sys.stdout)
