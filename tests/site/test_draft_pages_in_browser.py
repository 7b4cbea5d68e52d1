"""Reviewing and landing a draft, in a real browser."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from sessions.models import Draft
from tests.support.draft_scene import review_draft
from tests.support.drafts import finish, folder_of, open_draft
from tests.support.programs import eventually

pytestmark = pytest.mark.slow

LINES = "".join(f"line {number}\n" for number in range(1, 101))
MARKUP = "<img src=x onerror=alert(1)>"
FAKE_NOTIFICATIONS = """
window.Notification = class {
  static permission = "granted";
  constructor(title, options) { window.notificationBody = options.body; }
};
"""


@pytest.fixture
def world(page, project):
    repo = project({"a.py": LINES}, "coding")
    space = open_draft(repo)
    space.edit("a.py", "line 50\n", f"line fifty {MARKUP}\n")
    space.write_file(path=f"{MARKUP}.py", content="new\n")
    finish(space, summary_markdown=MARKUP, commit_message=f"</textarea>{MARKUP}")
    draft = Draft.objects.get(repository=repo.record)
    page.goto(f"{page.home}drafts/{draft.pk}/")
    eventually(lambda: Draft.objects.get(pk=draft.pk).seen_tree)
    return SimpleNamespace(repo=repo, space=space, draft=draft)


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).filter(visible=True).first.click()


def line(page, number):
    return page.locator(f'.file[data-path="a.py"] .line[data-line="{number}"]')


def comment(page, number, text):
    line(page, number).locator("code").click()
    page.keyboard.type(text)
    page.keyboard.press("Control+Enter")
    expect(line(page, number).locator(".note")).to_contain_text(text)


def test_comments_are_collected_sent_and_answered_and_the_fix_is_committed(page, world):
    comment(page, 50, "Use digits.")
    comment(page, 51, "Never mind.")
    press(line(page, 51), "Delete")
    expect(line(page, 51).locator(".note")).to_have_count(0)
    press(line(page, 50), "Edit")
    line(page, 50).locator("textarea").fill(f"Use digits, please. {MARKUP}")
    press(page, "Save")
    expect(line(page, 50).locator(".note")).to_contain_text("please")
    page.get_by_role("button", name="Send comments").click()
    page.get_by_label("General comment").fill("Nearly there.")
    press(page, "Send")
    expect(line(page, 50)).to_contain_text("sent, not yet received")
    assert [(note["line"], note["text"]) for note in world.space.draft_status().json["comments"]] == [
        (50, f"Use digits, please. {MARKUP}"),
        (None, "Nearly there."),
    ]
    expect(line(page, 50)).to_contain_text("the model has it")
    world.space.edit("a.py", "fifty", "5-0")
    finish(world.space)
    page.get_by_role("link", name="Show what changed").click()
    expect(page.locator(".file")).to_have_count(1)
    expect(page.locator(".file .note")).to_contain_text("outdated")
    expect(page.locator(".file .note")).to_contain_text("answered")
    press(page, "Land…")
    page.get_by_label("Commit message").fill("Use digits")
    press(page, "Commit")
    expect(page.locator(".landed")).to_contain_text("Committed 2 files on main")
    assert world.repo.git("log", "-1", "--format=%s") == "Use digits"


def test_one_click_commits_unless_there_is_something_to_decide(page, world):
    def expect_panel():
        press(page, "Commit on main")
        expect(page.locator("#land-panel")).to_be_visible()
        page.keyboard.press("Escape")

    page.get_by_label("Land a.py").uncheck()
    expect_panel()
    page.get_by_label("Land a.py").check()
    review_draft(world.repo.name, "fix")
    page.mouse.move(0, 0)
    expect(page.locator("#land-cautions")).to_contain_text("a reviewer says no-ship")
    expect_panel()
    world.space.edit("a.py", "line 51", "mended")
    page.goto(f"{page.home}drafts/{world.draft.pk}/")
    expect_panel()
    finish(world.space, commit_message="Mend it")
    page.mouse.move(0, 0)
    expect(page.locator("#commit-message")).to_have_text("Mend it")
    expect(page.locator("#land-cautions li")).to_have_count(0)
    line(page, 51).locator("code").click()
    page.keyboard.type("Wait")
    press(page, "Commit on main")
    expect(page.locator("#land-typing")).to_be_visible()
    page.keyboard.press("Escape")
    page.evaluate("document.querySelector('.composer textarea').value = ''")
    assert world.repo.git("rev-list", "--count", "HEAD") == "1"
    press(page, "Commit on main")
    expect(page.locator(".landed")).to_contain_text("Committed 2 files on main")
    assert world.repo.git("log", "-1", "--format=%s") == "Mend it"


def test_what_was_entered_survives_an_update_a_reload_and_a_refusal(page, world):
    def check():
        expect(page.locator(".composer textarea")).to_have_value("Half a thou")
        expect(page.get_by_label("Land a.py")).not_to_be_checked()
        expect(page.get_by_label("Commit message")).to_have_value("My message")
        expect(page.get_by_label("Branch name")).to_have_value("main")

    page.get_by_label("Land a.py").uncheck()
    press(page, "Land…")
    page.get_by_label("Create a branch").check()
    page.get_by_label("Branch name").fill("main")
    page.get_by_label("Commit message").fill("My message")
    page.keyboard.press("Escape")
    press(page, "Added line 50")
    page.keyboard.type("Half a thou")
    world.space.edit("a.py", "line 52", "moved on")
    expect(page.get_by_text("This page still shows the earlier version")).to_be_visible()
    expect(line(page, 52)).to_have_text("line 52")
    expect(page.locator("#land [type=submit]")).to_be_disabled()
    expect(page.locator(".composer textarea")).to_be_focused()
    check()
    page.reload()
    expect(line(page, 52)).to_have_text("moved on")
    check()
    press(page, "Land…")
    with page.expect_navigation():
        press(page, "Create branch")
    expect(page.get_by_text("already")).to_be_visible()
    check()


def test_context_expands_layouts_switch_and_a_finding_is_passed_on(page, world):
    press(page.locator('.file[data-path="a.py"]'), "↑ 20 more")
    expect(line(page, 27)).to_be_visible()
    expect(line(page, 26)).to_have_count(0)
    press(page, "Side by side")
    removed = page.locator(".line.removed").bounding_box()
    added = line(page, 50).bounding_box()
    assert removed["y"] == added["y"]
    assert removed["x"] < added["x"]
    review_draft(world.repo.name, "fix", {"path": "a.py", "line": 90, "severity": MARKUP[:20], "text": MARKUP})
    page.mouse.move(0, 0)
    press(line(page, 90), "Pass on as a comment")
    press(page, "Add comment")
    expect(line(page, 90)).to_contain_text("not sent")
    assert list(world.draft.comments.values_list("path", "line", "text")) == [("a.py", 90, MARKUP)]


def test_a_diff_of_many_files_loads_as_it_is_read_and_lands_whole(page, world):
    folder = folder_of(world.repo)
    for number in range(1100):
        (folder / f"f{number:04}.py").write_text(f"value = {number}\n# {'long ' * 300}\n")
    page.reload()
    assert page.locator(".body[data-pending]").count() > 1000
    page.locator("#file-list").get_by_role("link", name="f0900.py").click()
    # The files above it grow as they load, which must not push it away.
    expect(page.get_by_text("value = 897")).to_be_attached()
    expect(page.get_by_text("value = 899")).to_be_attached()
    expect(page.get_by_text("value = 900")).to_be_in_viewport()
    assert page.get_by_text("value = 900").bounding_box()["y"] < 120
    press(page, "none")
    expect(page.locator("#land [type=submit]")).to_be_disabled()
    press(page, "all")
    press(page, "Land…")
    page.get_by_label("Create a branch").check()
    press(page, "Create branch")
    expect(page.locator(".landed")).to_contain_text("1,102 files")


def test_a_ready_draft_appears_on_home_with_a_notification(page, project):
    page.add_init_script(FAKE_NOTIFICATIONS)
    repo = project(policy="coding")
    space = open_draft(repo, "announced")
    page.reload()
    page.wait_for_function("sessionStorage.hasConnected")
    space.edit("a.py", "one", "two")
    finish(space)
    row = page.locator("#home-drafts li", has_text="announced")
    expect(row).to_contain_text("1 file")
    assert page.evaluate("window.notificationBody") == f"announced in {repo.name}"
    row.get_by_role("link", name="Review").click()
    expect(page.locator(".line.added")).to_have_text("two")
