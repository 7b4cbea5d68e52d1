"""The admin, in a real browser. Each test also fails on a console error or a request to another host."""

import re

import httpx2
import pytest
from django.conf import settings
from django.db import connection
from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect

from policies.models import AuditEvent
from repomcp_site.admin.site import site
from repos.models import Repository
from sessions.models import Grant, Job
from tests.support.agents import CLIENT_OPTIONS, Agent
from tests.support.browser import owner_page
from tests.support.checkouts import Repo
from tests.support.oauth import OAuthClient
from tests.support.programs import eventually
from tests.support.scene import PRICES, create_scene
from tests.support.servers import cli, require_sandbox

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>{{7*7}}"
FAKE_NOTIFICATIONS = """
window.Notification = class {
  static permission = "granted";
  constructor(title, options) { window.notificationBody = options.body; }
};
"""


@pytest.fixture
def scene(server, state, tmp_path):
    require_sandbox()
    yield create_scene(server, tmp_path, f"shop{Repository.objects.count()}", MARKUP)
    cli("approval", "deny", "--all")
    for session in cli("session", "list"):
        cli("session", "revoke", session["id"])


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).first.click()


def test_first_steps_and_a_request_that_appears_by_itself(browser, server, state, tmp_path):
    with owner_page(browser, permissions=["clipboard-read", "clipboard-write"]) as page:
        page.add_init_script(FAKE_NOTIFICATIONS)
        page.get_by_label("Checkout's folder").fill(str(Repo.create(tmp_path / "first").path))
        press(page, "Register")
        expect(page.get_by_text("Registered first")).to_be_visible()
        page.get_by_role("link", name="Get its command").click()
        press(page, "Copy: Codex CLI")
        assert page.evaluate("navigator.clipboard.readText()") == f"codex mcp add repomcp --url {server.url}"
        page.goto(page.home)
        # The page holds back an update that would put a button under the pointer.
        page.mouse.move(0, 0)
        client = OAuthClient(server.origin)
        expect(page.locator("#home-waiting")).to_contain_text(client.ask())
        assert "Test client" in page.evaluate("window.notificationBody")
        page.get_by_role("link", name="Review").press("Enter")
        expect(page.locator(".sentence")).to_contain_text("unverified")
        expect(page.locator("#approval-state")).to_contain_text(re.compile(r"in [34]:\d\d"))
        page.get_by_role("button", name="Deny").press("Enter")
        expect(page.get_by_text("Denied")).to_be_visible()
        assert client.answer()["error"] == "access_denied"
        press(page, "Turn off")
        assert eventually(lambda: cli("status")["access"] == "off")
        press(page, "Turn on")
        expect(page.get_by_text("Agent access is on.")).to_be_visible()
        assert server.agent("app-control").call("app_open", repository="first").ok
        expect(page.locator("h1")).to_have_text("first")


def test_other_peoples_text_stays_text_on_every_page_even_a_narrow_one(browser, scene):
    with owner_page(browser, viewport={"width": 420, "height": 800}, color_scheme="dark") as page:
        pages_with_markup = 0
        for path in scene.pages:
            headers = page.goto(page.home + path).headers
            assert headers["x-frame-options"] == "DENY", path
            assert page.locator("img").count() == 0, path
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
            if MARKUP in page.locator("body").text_content():
                pages_with_markup += 1
        assert pages_with_markup >= 15


def test_the_policy_editor_previews_before_it_saves(page, scene):
    page.goto(f"{page.home}repositories/{scene.record.pk}/policy/")
    expect(page.locator("#policy-preview")).to_contain_text("deploy.py (1)")
    page.locator("#document").fill('{"version": 2,\n"read": {"include": ["src/**"],}}')
    expect(page.locator("#policy-problem")).to_contain_text("line 2: JSON allows no trailing comma")
    page.locator("#document").fill('{"version": 2, "read": {"include": ["src/**"]}}')
    for text in ("2 paths from writable to hidden", "no read.include pattern matches", "These workspaces end"):
        expect(page.locator("#policy-preview")).to_contain_text(text)
    assert scene.space.git_status().ok
    press(page, "Save")
    expect(page.get_by_text("Saved the policy")).to_be_visible()
    assert scene.space.git_status().code == "WORKSPACE_INVALID"
    press(page, "Allow writes")
    expect(page.locator("#policy-preview")).to_contain_text("from readable to writable")
    expect(page.locator("#document")).to_have_value(re.compile(r"src/\*\*"))


def test_roles_are_made_and_changed_in_the_graph(page, scene):
    page.goto(f"{page.home}roles/new/")
    page.get_by_label("Name").fill("only-shop")
    for label in ("Read files and history", "Only those that I choose"):
        page.get_by_label(label).check()
    page.get_by_label(scene.record.name, exact=True).check()
    press(page, "Save")
    expect(page.get_by_text("Saved the role")).to_be_visible()
    page.goto(f"{page.home}graph/")
    expect(page.locator(".session", has_text="Dashboard")).to_contain_text("Scopes cut off forge.status.read")
    assert page.locator("path.cut").count() == 2
    coder = page.locator(".session", has_text="Codex")
    coder.get_by_role("combobox").select_option("only-shop")
    press(coder, "Change")
    expect(page.get_by_text("is now only-shop")).to_be_visible()
    assert scene.space.agent.call("service_info").json["boundary"]["repositories"] == [scene.record.name]
    press(coder, "Revoke")
    expect(coder).to_have_count(0)


def test_a_tasks_page_undoes_and_a_jobs_page_cancels(page, scene):
    page.goto(f"{page.home}jobs/{scene.job}/")
    expect(page.locator(".log")).to_contain_text("Listening")
    press(page, "Cancel")
    expect(page.locator("#job")).to_contain_text("cancelled")
    page.get_by_role("link", name="fix-totals").click()
    expect(page.locator(".line.added")).to_contain_text("item.quantity")
    expect(page.locator(".markdown strong")).to_have_text("quantity")
    for button, restored in (("Undo", True), ("Take back", False)):
        with page.expect_navigation():
            press(page, button)
        assert ((scene.repo / "src/prices.py").read_text() == PRICES) == restored
    page.get_by_role("link", name="Undo all").click()
    press(page, "Undo what is ticked")
    expect(page.get_by_text("Restored 1 file: src/prices.py.")).to_be_visible()
    assert (scene.repo / "src/prices.py").read_text() == PRICES
    scene.repo.git("checkout", "-q", "-b", "other")
    page.reload()
    press(page, "Rebind to the current branch")
    expect(page.get_by_text("bound to branch other")).to_be_visible()
    press(page, "Move to review")
    expect(page.get_by_text("is in review")).to_be_visible()


@pytest.mark.parametrize("ticked", [False, True])
def test_commands_are_granted_only_when_ticked(page, scene, ticked):
    page.goto(page.home)
    page.locator("#home-waiting li", has_text="VS Code").get_by_role("link", name="Review").click()
    expect(page.locator("form.narrow")).to_contain_text("still has a code workspace here")
    expect(page.locator(".sentence")).to_contain_text("wants to change files and run commands")
    expect(page.get_by_label("Run commands")).not_to_be_checked()
    page.get_by_label("Run commands").set_checked(ticked)
    press(page, "Approve")
    expect(page.get_by_text("Granted write")).to_be_visible()
    grant = Grant.objects.get(task__repository=scene.record, session__name__startswith="VS Code")
    assert grant.exec == ticked
    assert grant.sandbox
    assert not grant.network
    expect(page.get_by_text("Granted write, exec for" if ticked else "Granted write for")).to_be_visible()
    assert eventually(lambda: Job.objects.get(pk=scene.job).state == "cancelled")


def test_the_audit_is_filtered_followed_exported_and_verified(page, scene):
    page.goto(f"{page.home}what-left/?repository={scene.record.name}")
    page.get_by_role("link", name="README.md").click()
    rows = page.locator("#audit-rows tbody tr")
    expect(rows.first).to_contain_text("README.md")
    rows_before = rows.count()
    Agent(name="=1+1").open(scene.record.name).read_file(path="README.md")
    expect(rows).to_have_count(rows_before + 1)
    # An export takes the filter as it is typed.
    page.get_by_label("Search").fill("1+1")
    with page.expect_download() as download:
        press(page, "Export CSV")
    press(page, "Filter")
    expect(rows).to_have_count(1)
    assert "csrf" not in page.url
    header, row = download.value.path().read_text().splitlines()
    escaped_formula = '"\'=1+1"'
    assert escaped_formula not in header
    assert escaped_formula in row
    press(page, "Verify the chain")
    expect(page.get_by_text("The audit chain is intact")).to_be_visible()


def test_an_action_needs_a_post_with_its_token_and_there_is_no_stock_form(server, scene):
    with httpx2.Client(follow_redirects=True, **CLIENT_OPTIONS) as owner:
        owner.base_url = owner.get(cli("open", "--print")["url"]).url
        token = {"csrfmiddlewaretoken": owner.cookies["repomcp_csrf"]}
        rows_before = AuditEvent.objects.filter(via="admin").count()
        for name in site.action_views:
            assert owner.get(f"do/{name}/").status_code == 405
            assert owner.post(f"do/{name}/").status_code == 403
        for path in (
            "repositories/add/",
            f"repositories/{scene.record.pk}/",
            f"repositories/{scene.record.pk}/delete/",
            "sessions/",
        ):
            assert owner.post(path, data=token).status_code in (404, 405)
        assert AuditEvent.objects.filter(via="admin").count() == rows_before
        owner.post("do/session-revoke/?id=unknown", data=token, follow_redirects=False)
        # A live refresh must leave the refusal's message for the next page.
        owner.get("", headers={"x-live": "1"})
        assert "There is no session" in owner.get("").text
        assert AuditEvent.objects.filter(via="admin").first().outcome == "NOT_FOUND"


@pytest.mark.database
def test_no_pages_queries_grow_with_its_rows(server, scene, client, tmp_path, monkeypatch):
    monkeypatch.setattr("repos.system.task_queue._send", lambda *_: None)
    client.get(cli("open", "--print")["url"].removeprefix(server.admin_origin))

    def count_queries(path):
        with CaptureQueriesContext(connection) as captured:
            assert client.get(f"/{settings.ADMIN_PATH}/{path}").status_code == 200
        return len(captured)

    before = {path: count_queries(path) for path in scene.pages}
    create_scene(server, tmp_path, "more")
    for number in range(3):
        scene.space.write_file(path=f"{number}.py", content="")
        scene.space.exec(cmd="true", wait_s=45)
        Agent().open(scene.record.name).finish(outcome="completed", summary_markdown="x")
    after = {path: count_queries(path) for path in scene.pages}
    assert {path: count for path, count in after.items() if count > before[path]} == {}
