"""Undoing from the admin, beside the owner's own saves."""

import pytest

from sessions.models import Task
from tests.support import local_jobs as jobs
from tests.support.agents import Agent
from tests.support.servers import cli

UNDO = "Undo what is ticked"


@pytest.fixture
def working(owner, project):
    """A repository, a workspace that may run commands and has edited a.py, and the path of its task's page."""
    repo = project({"a.py": "one\n", "b.py": "one\n"}, "coding")
    space = Agent("developer").code(repo.record, exec=True)
    space.edit("a.py", "one", "two")
    with jobs.local_worker():
        yield repo, space, f"tasks/{Task.objects.get().pk}/"


def rows(page):
    return {row.path: row for section in page.context["sections"] for row in section["rows"]}


def test_what_changed_during_a_background_job_is_shown_and_left_unless_ticked(owner, working):
    repo, space, task = working
    jobs.run(space, "mkdir empty; echo > built.txt")
    jobs.start_server(space)
    repo.write({"mine.md": "mine\n"})
    page = owner.get(task).text
    for text in ("1 file changed so far", "mine.md", "empty folder, created"):
        assert text in page
    ticks = {path: row.ticked for path, row in rows(owner.get(f"{task}undo/")).items()}
    assert ticks == {"a.py": True, "built.txt": True, "empty/": True, "mine.md": False}
    undo = owner.button(f"{task}undo/", UNDO)
    repo.write({"later.md": "mine\n"})
    page = owner.click(undo)
    assert page.said == [("success", "Restored 2 files: built.txt, a.py. Left 2 paths: later.md, mine.md.")]
    assert "It reverted 2 changes" in page.text
    assert set(repo.snapshot()) == {"a.py", "b.py", "mine.md", "later.md"}
    owner.click(owner.button(f"{task}undo/", UNDO), ticked=rows(owner.get(f"{task}undo/"))["mine.md"].position)
    assert set(repo.snapshot()) == {"a.py", "b.py", "later.md"}


def test_the_released_action_leaves_what_changed_during_a_background_job(owner, working):
    repo, space, _ = working
    jobs.start_server(space)
    repo.write({"mine.md": "mine\n"})
    assert owner.do("task-undo", task=Task.objects.get().pk) == "Restored 1 file: a.py. Left 1 path: mine.md."


def test_an_edit_after_the_page_shows_the_list_again_with_the_owners_ticks(owner, working):
    repo, space, task = working
    undo = owner.button(f"{task}undo/", UNDO)
    space.edit("b.py", "one", "two")
    before = repo.snapshot()
    page = owner.click(undo, ticked="")
    assert "The task has changed since this page was shown" in page.said[0][1]
    assert {path: row.ticked for path, row in rows(page).items()} == {"a.py": False, "b.py": True}
    assert repo.snapshot() == before


def test_a_conflict_is_marked_and_can_be_unticked(owner, working):
    repo, space, task = working
    jobs.run(space, "echo job > b.py; echo > built.txt")
    repo.write({"b.py": "mine\n"})
    listed = rows(owner.get(f"{task}undo/"))
    assert [path for path, row in listed.items() if row.conflict] == ["b.py"]
    undo = owner.button(f"{task}undo/", UNDO)
    assert "nothing was undone" in owner.click(undo).said[0][1]
    page = owner.click(undo, ticked=[row.position for row in listed.values() if not row.conflict])
    assert "partly undone" in page.text
    assert {path: content for path, (_, content) in repo.snapshot().items()} == {"a.py": b"one\n", "b.py": b"mine\n"}


def test_the_list_says_why_nothing_can_be_undone_on_another_branch(owner, working):
    repo, _, task = working
    repo.git("checkout", "-q", "-b", "other")
    page = owner.get(f"{task}undo/").text
    assert "Switch back" in page
    assert UNDO not in page


def test_ticks_that_are_not_numbers_are_refused(owner, working):
    _, _, task = working
    assert owner.click(owner.button(f"{task}undo/", UNDO), ticked="0,x").said[0][1].startswith("Nothing was changed.")


@pytest.mark.parametrize(("label", "restored"), [("Restore", True), ("Dismiss", False)])
def test_home_offers_to_restore_a_job_that_a_model_undid(owner, working, label, restored):
    repo, space, _ = working
    job = jobs.start_server(space)
    repo.write({"mine.md": "mine\n"})
    jobs.stop(space, job)
    space.undo()
    assert "reverted mine.md" in owner.get("").text
    assert "A model undid a job" not in owner.click(owner.button("", label)).text
    assert (repo / "mine.md").exists() == restored


def test_what_cannot_be_undone_is_named_before_and_after(owner, working):
    repo, space, task = working
    jobs.run(space, "ln -s a.py shortcut")
    assert "check them yourself: shortcut." in owner.get(f"{task}undo/").text
    [(level, message)] = owner.click(owner.button(f"{task}undo/", UNDO)).said
    assert level == "warning"
    assert message.endswith("can't be undone: shortcut.")
    assert cli("task", "undo", repo.name, "work") == {"restored": [], "not_undoable": ["shortcut"]}


def test_the_audit_finds_the_owners_undo_by_its_files(owner, working):
    _, _, task = working
    owner.click(owner.button(f"{task}undo/", UNDO))
    [row] = cli("audit", "list", "--path", "a.py", "--tool", "task undo")
    assert (row["paths"], row["named_paths"]) == ([], ["a.py"])
