"""The owner's browser: a real Chromium that fails the test on a console error or a request to another host."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.support.programs import require
from tests.support.servers import cli
from tests.support.state import forget_connection

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"

expect.set_options(timeout=30_000)


def chromium_path():
    return shutil.which("chromium-browser") or shutil.which("google-chrome") or require("chromium")


@contextmanager
def chromium():
    program = chromium_path()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*QUIET, LOOPBACK_ONLY])
        try:
            yield browser
        finally:
            browser.close()
            # Under Playwright's event loop Django keeps a second connection, which must not outlive its state folder.
            forget_connection()


@contextmanager
def owner_page(browser, **options):
    """Signed in, on the home page. `page.home` is its address."""
    context, problems = browser.new_context(**{"viewport": {"width": 1360, "height": 900}, **options}), []
    context.on("console", lambda message: _is_our_error(message) and problems.append((message.text, message.location)))
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("request", lambda request: _is_foreign(request.url) and problems.append(request.url))
    page = context.new_page()
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else problems.append(dialog.message))
    page.goto(cli("open", "--print")["url"])
    page.home = page.url
    try:
        yield page
        assert not problems, problems
    finally:
        context.close()


def approve_in_browser(page, code, role=None):
    page.goto(page.home)
    page.locator("#home-waiting li", has_text=code).get_by_role("link", name="Review").click()
    if role:
        page.locator(f"input[name=role][value={role}]").check()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("Approved").or_(page.get_by_text("Granted")).first).to_be_visible()


def _is_foreign(url):
    return not url.startswith("data:") and urlsplit(url).hostname not in ("127.0.0.1", "localhost")


def _is_our_error(message):
    # Our pages name their icon, so only a client's callback page is asked for this one.
    return message.type == "error" and not message.location["url"].endswith("/favicon.ico")
