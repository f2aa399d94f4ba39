"""Headless Chromium that can reach one address and no other."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@dataclass
class Visit:
    page: object
    outside: list = field(default_factory=list)
    """What the pages tried to load from elsewhere. It was blocked."""
    dialogs: list = field(default_factory=list)


def chromium():
    pytest.importorskip("playwright")
    return shutil.which("chromium") or pytest.skip("Browser tests need `chromium` on PATH.")


@contextmanager
def browsing(origin, width=1000, height=800):
    program = chromium()
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        page = browser.new_page(base_url=origin, viewport={"width": width, "height": height})
        page.set_default_timeout(120_000)
        visit = Visit(page)

        def block(route):
            visit.outside.append(route.request.url)
            route.abort()

        page.route(lambda url: not url.removeprefix("blob:").startswith(f"{origin}/"), block)
        page.on("dialog", lambda dialog: (visit.dialogs.append(dialog.message), dialog.dismiss()))
        yield visit
        browser.close()
