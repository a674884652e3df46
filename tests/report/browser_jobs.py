"""Does in Chromium what someone who was sent a report would, and prints what it saw as JSON.

It runs in .peers/browser, which has Playwright. Its argument is the folder of the pages.
"""

import json
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
FOLDER = Path(sys.argv[1])
PHANTOM = "phantom-event/sse/sse/unfinished-event"


def rules_shown(page):
    return page.locator(".bug:visible .about code").all_inner_texts()


def filtering(page):
    seen = {"heading": page.inner_text("h2"), "all": rules_shown(page)}
    for name, value in (("api", "sse other"), ("rule", "phantom-event"), ("level", "warning")):
        page.select_option(f"[name={name}]", value)
        seen[name] = rules_shown(page)
        page.select_option(f"[name={name}]", "")
    page.fill("#bug-word", "T11")
    return seen | {"word": rules_shown(page), "count": page.inner_text("#bug-count")}


def linking(page):
    page.select_option("[name=level]", "warning")
    page.goto(f"{page.url}#{PHANTOM}")
    page.wait_for_selector(".linked")
    return page.locator(".bug[open]:visible .linked a").all_inner_texts()


def reading_a_case(page):
    seen = {"all": page.locator(".case code").all_inner_texts()}
    page.click(".bug:has-text('phantom-event') > summary")
    page.click(f"[data-cases='{PHANTOM}']")
    seen["of_finding"] = page.locator(".case code").all_inner_texts()
    page.click(".case > summary")
    page.wait_for_selector(".case .events")
    return seen | {"events": page.inner_text(".case")}


def copying(page):
    page.click(".bug:has-text('phantom-event') > summary")
    seen = {}
    for what in ("script", "command"):
        page.click(f".bug[open] button:text('Copy {what}')")
        page.wait_for_function(
            "n => document.body.innerText.split('Copied').length > n", arg=len(seen) + 1
        )
        seen[what] = page.evaluate("navigator.clipboard.readText()")
    with page.expect_download() as download:
        page.click(".bug[open] [data-save]")
    return seen | {"saved": Path(download.value.path()).read_text()}


def seeing_the_loss(page):
    page.evaluate("document.querySelectorAll('.card').forEach(card => card.open = true)")
    lost = page.locator(".bug:has-text('resume-complete')")
    return {
        "marked": page.locator(".expected del").all_inner_texts(),
        "numbers": lost.locator(".numbers .cells span").all_inner_texts(),
        "notes": lost.locator(".notes li").all_inner_texts(),
        "unjudged": page.locator(".map .unjudged").all_inner_texts(),
    }


def comparing(page):
    return [
        [section.locator("h2 .count").inner_text(), section.locator(".card").count()]
        for section in page.locator("section").all()
    ]


def paging(page):
    seen = [page.inner_text("#case-count")]
    page.click("#more-cases")
    seen.append(page.inner_text("#case-count"))
    page.select_option("#case-outcome", "passed")
    page.fill("#case-word", "/2998")
    return [*seen, page.inner_text("#case-count")]


def opening_everything(page):
    for selector in (".card", "[data-events], .case"):
        page.evaluate("s => document.querySelectorAll(s).forEach(d => d.open = true)", selector)
    page.wait_for_selector(".case .events")
    return {"text": page.inner_text("#cases"), "foreign": page.locator("img, iframe").count()}


JOBS = {
    "mixed": [filtering, linking, reading_a_case, copying, seeing_the_loss],
    "comparison": [comparing],
    "large": [paging],
    "hostile": [opening_everything],
}

with sync_playwright() as playwright:
    chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
    context = chromium.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    results, errors = {}, []
    tab = context.new_page()
    tab.on("pageerror", lambda error: errors.append(str(error)))
    for name, jobs in JOBS.items():
        for job in jobs:
            tab.goto("about:blank")
            tab.goto((FOLDER / f"{name}.html").as_uri())
            results[job.__name__] = job(tab)
    json.dump(results | {"errors": errors}, sys.stdout)
