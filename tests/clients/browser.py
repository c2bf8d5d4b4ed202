"""Opens a page in Chromium, and prints as JSON what it shows and what it tried to load."""

import json
import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
INSPECT = """() => {
    const all = selector => [...document.querySelectorAll(selector)];
    const isDrawn = mark => mark.getBBox().width > 0;
    return {
        text: Object.fromEntries(
            all('header, section').map(part => [part.id || 'header', part.innerText.replace(/\\s+/g, ' ')])),
        foreign_elements: all('script, img, iframe, link').map(element => element.outerHTML),
        empty_charts: all('svg').filter(svg => ![...svg.querySelectorAll('path')].some(isDrawn))
            .map(svg => svg.ariaLabel),
        overflows: document.documentElement.scrollWidth > innerWidth,
    };
}"""


def main(file: Path) -> None:
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        sys.exit("this test needs Chromium: put `chromium` on PATH, or name it in CHROMIUM")
    requests: list[str] = []
    errors: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page(viewport={"width": 400, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(file.as_uri())
        print(json.dumps({**page.evaluate(INSPECT), "requests": requests[1:], "errors": errors}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
