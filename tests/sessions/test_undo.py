"""Undo beside the owner's own work: saves, stashes, branches and pulls."""

import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.refusal import Refusal
from repos.edits.merging import merge_lines
from sessions.changes.undo import undone_jobs_to_review
from sessions.models import Change
from tests.support import local_jobs as jobs
from tests.support.agents import Agent, sha
from tests.support.checkouts import KEY_BODY, Repo
from tests.support.servers import cli

LINES = "one\ntwo\nthree\nfour\n"


@pytest.fixture
def working(project):
    """A repository and a workspace that may run commands in it."""

    def make(files=None):
        repo = project(files or {"a.py": LINES}, "coding")
        return repo, Agent("developer").code(repo.record, exec=True)

    with jobs.local_worker():
        yield make


def undo_all(repo, *options):
    return cli("task", "undo", repo.name, "work", *options)


def standing():
    return [change.id for change in Change.objects.filter(undone=False)]


def pull(repo, files, *options):
    """Commits the files in a clone, and pulls that commit."""
    upstream = Repo(repo.path.with_name(repo.path.name + "-upstream"))
    if not upstream.path.exists():
        repo.git("clone", "-q", ".", upstream.path)
    upstream.commit(files)
    repo.git("pull", "-q", "--no-rebase", *options, upstream.path, "main", check=False)


def test_a_file_that_was_created_and_deleted_stays_gone(coding):
    repo, space = coding()
    before = repo.snapshot()
    space.edit("a.py", "one", "two")
    created = space.write_file(path="debug.py", content="x\n").json["change_id"]
    assert space.apply_changes(changes=[{"op": "delete", "path": "debug.py", "expected_sha256": sha("x\n")}]).ok
    with pytest.raises(Refusal, match=r"debug\.py' no longer holds this change"):
        undo_all(repo, "--change", created)
    assert len(standing()) == 3
    assert undo_all(repo) == {"restored": ["a.py"]}
    assert repo.snapshot() == before


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("how", ["branch", "stash"])
def test_work_that_is_elsewhere_is_not_marked_undone(coding, how, finished):
    repo, space = coding()
    repo.git("branch", "other")
    before = repo.snapshot()
    space.edit("a.py", "one", "two")
    space.write_file(path="new.py", content="x\n")
    if finished:
        cli("task", "finish", repo.name, "work")
    if how == "branch":
        repo.commit()
    repo.git(*{"branch": ["switch", "other"], "stash": ["stash"]}[how])
    away = repo.snapshot()
    with pytest.raises(Refusal, match="nothing was undone"):
        undo_all(repo)
    assert repo.snapshot() == away
    assert len(standing()) == 2
    repo.git(*{"branch": ["switch", "main"], "stash": ["stash", "pop"]}[how])
    undo_all(repo)
    assert repo.snapshot() == before


def test_a_file_in_conflict_can_be_left(coding):
    repo, space = coding({"a.py": "one\n", "b.py": "one\n"})
    edits = [
        {"op": "write", "path": path, "content": "two\n", "expected_sha256": sha("one\n")} for path in ("a.py", "b.py")
    ]
    assert space.apply_changes(changes=edits).ok
    repo.write({"a.py": "mine\n"})
    with pytest.raises(Refusal, match="--leave"):
        undo_all(repo)
    with pytest.raises(Refusal, match=r"no change to 'c\.py'"):
        undo_all(repo, "--leave", "c.py")
    assert undo_all(repo, "--leave", "a.py") == {"restored": ["b.py"], "left": ["a.py"]}
    repo.write({"a.py": "two\n"})
    assert undo_all(repo) == {"restored": ["a.py"]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_middle_one_of_three_edits_to_neighbouring_lines_is_undone(coding, encoding, line_end):
    def saved(text):
        return text.replace("\n", line_end).encode(encoding)

    repo, space = coding({"a.py": saved("é\none\ntwo\nthree")})
    ids = [space.edit("a.py", word, word.upper()).json["change_id"] for word in ("one", "two", "three")]
    assert space.undo(change_id=ids[1]).ok
    assert (repo / "a.py").read_bytes() == saved("é\nONE\ntwo\nTHREE")
    space.edit("a.py", "ONE", "1")
    assert "in the same lines" in space.undo(change_id=ids[0]).text
    undo_all(repo)
    assert (repo / "a.py").read_bytes() == saved("é\none\ntwo\nthree")


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("a\nb\n", "a\nx\nb\n", "a\nB\n", "a\nx\nB\n"),
        ("a\nb\nc\n", "b\nc\n", "a\nc\n", "c\n"),
        ("a\nb\n", "a\nx\nb\n", "a\ny\nb\n", None),
        ("a\nb\nc\n", "a\nb\nx\nc\n", "a\n", None),
        ("a\n", "a\nb\n", "a", None),
        ("a\nx\nx\nb\n", "A\nx\nb\n", "a\nx\nb\n", None),
        ("\0a\nb\n", "\0A\nb\n", "\0a\nB\n", None),
    ],
)
def test_only_overlapping_lines_conflict(base, ours, theirs, merged):
    assert merge_lines(base.encode(), ours.encode(), theirs.encode()) == (merged and merged.encode())


texts = st.text("ab\r\n", max_size=12).map(str.encode)


@given(texts, texts)
def test_a_merge_with_an_unchanged_side_gives_the_other(base, changed):
    assert merge_lines(base, base, changed) == merge_lines(base, changed, base) == changed


def test_a_merged_undo_does_not_unmask_a_secret(coding):
    repo, space = coding()
    assert space.edit("a.py", "one", "-----BEGIN " + "PRIVATE KEY-----").ok
    repo.write({"a.py": (repo / "a.py").read_text() + f"{KEY_BODY}\n"})
    assert space.undo().code == "FORBIDDEN"
    assert KEY_BODY not in space.read_file(path="a.py").ok


@pytest.mark.parametrize("background", [True, False])
def test_what_the_owner_saves_while_a_job_is_running_is_left_and_named(working, background):
    repo, space = working()
    before = repo.snapshot()
    space.edit("a.py", "one", "ONE")
    job = jobs.start_server(space, background=background)
    repo.write({"a.py": "ONE\ntwo\nmine\nfour\n", "notes/new.md": "mine\n"})
    assert undo_all(repo) == {"restored": ["a.py"], "left": ["a.py", "notes/new.md"]}
    assert (repo / "a.py").read_text() == "one\ntwo\nmine\nfour\n"
    jobs.stop(space, job)
    assert undo_all(repo) == {"restored": [], "left": ["a.py", "notes/new.md"]}
    undo_all(repo, "--include-background")
    assert repo.snapshot() == before


def test_saves_during_a_dev_server_that_was_started_in_the_foreground_are_left(working):
    repo, space = working()
    job = jobs.start_server(space, background=False)
    repo.write({"mine.md": "mine\n"})
    jobs.stop(space, job)
    assert undo_all(repo) == {"restored": [], "left": ["mine.md"]}


def test_what_changed_during_a_command_that_outlasted_every_wait_is_left(working, monkeypatch):
    repo, space = working()
    jobs.run(space, "touch quick")
    monkeypatch.setattr("sessions.changes.job_effects._LONGEST_WAIT", timedelta(0))
    jobs.run(space, "touch slow")
    assert undo_all(repo) == {"restored": ["quick"], "left": ["slow"]}


def test_a_model_cannot_take_an_undo_back_where_it_may_no_longer_write(coding, tmp_path):
    repo, space = coding()
    space.edit("a.py", "one", "two")
    undo = space.undo().json["change_id"]
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps({**repo.record.policy.parsed.as_json(), "write": {"include": ["docs/**"]}}))
    cli("policy", "set", repo.name, policy)
    grant = cli("grant", "issue", repo.name, "work")["grant"]
    space = space.agent.open(repo.name, mode="code", write_grant=grant)
    assert "no longer allows writing" in space.undo(change_id=undo).text
    assert (repo / "a.py").read_text() == "one\n"


def test_a_model_that_undoes_a_job_is_warned_and_the_owner_can_restore(working):
    repo, space = working()
    edit = space.edit("a.py", "one", "ONE").json["change_id"]
    jobs.start_server(space)
    repo.write({"mine.md": "mine\n"})
    first = space.undo().json
    assert first["undone"] == edit
    assert "warning" not in first
    assert "the owner saved" in space.undo().json["warning"]
    assert not (repo / "mine.md").exists()
    [notice] = undone_jobs_to_review()
    undo_all(repo, "--change", notice.id)
    assert not undone_jobs_to_review()
    # What the owner has restored is still theirs.
    assert undo_all(repo) == {"restored": [], "left": ["mine.md"]}
    assert (repo / "mine.md").read_text() == "mine\n"


def test_a_pull_during_a_job_is_not_the_jobs(working):
    repo, space = working({"a.py": LINES, "old.py": "", "run.sh": "", "b.py": LINES})
    job = jobs.start_server(space)
    pull(repo, {"a.py": "pulled\n", "old.py": None, "new/deep.py": "pulled\n"})
    pulled = repo.snapshot()
    assert space.edit("b.py", "one", "ONE").ok
    repo.write({"a.py": "pulled\nand more\n"})
    assert jobs.stop(space, job)["changed_files"] == ["a.py"]
    undo_all(repo, "--include-background")
    assert repo.snapshot() == pulled


def test_a_pull_and_a_job_in_one_file_are_told_apart(working):
    repo, space = working()
    space.edit("a.py", "four", "FOUR")
    job = jobs.start_server(space)
    pull(repo, {"a.py": LINES.replace("one", "pulled")}, "--autostash")
    repo.write({"a.py": (repo / "a.py").read_text().replace("three", "job")})
    jobs.stop(space, job)
    undo_all(repo, "--include-background")
    assert (repo / "a.py").read_text() == LINES.replace("one", "pulled")


def test_a_pull_that_stops_on_a_conflict_is_not_the_jobs(working):
    repo, space = working()
    pull(repo, {"first.py": ""})
    repo.commit({"a.py": "local\n"})
    job = jobs.start_server(space)
    pull(repo, {"a.py": "remote\n", "new.py": ""})
    assert "<<<<<<<" in (repo / "a.py").read_text()
    assert jobs.stop(space, job)["changed_files"] == []


@pytest.mark.parametrize("pop_during_job", [False, True])
def test_a_stash_during_a_job_is_not_the_jobs(working, pop_during_job):
    repo, space = working({"a.py": LINES, "b.py": LINES})
    repo.write({"notes/mine.py": "mine\n"})
    before = repo.snapshot()
    space.edit("a.py", "one", "ONE")
    job = jobs.start_server(space)
    repo.git("stash", "-u")
    if pop_during_job:
        assert space.edit("b.py", "one", "ONE").ok
        repo.git("stash", "pop")
    assert jobs.stop(space, job)["changed_files"] == []
    if not pop_during_job:
        repo.git("stash", "pop")
    undo_all(repo, "--include-background")
    assert repo.snapshot() == before


def test_a_reset_during_a_job_does_not_hand_it_the_owners_work(working):
    repo, space = working()
    repo.commit({"a.py": "committed\n"})
    job = jobs.start_server(space)
    repo.git("reset", "-q", "HEAD~")
    repo.write({"a.py": "committed\nmore\n"})
    assert jobs.stop(space, job)["not_undoable"] == ["a.py"]


@pytest.mark.parametrize(
    "cmd",
    [
        "mkdir -p out/empty",
        "mkdir -p out/empty && touch out/file",
        "touch was-empty/file",
        "rmdir was-empty",
        "rm -r pkg && echo x > pkg",
        "rm a.py && mkdir -p a.py/empty && touch a.py/file",
        "rmdir was-empty && touch was-empty",
    ],
)
def test_folders_are_as_they_were_after_undo_and_after_taking_it_back(working, cmd):
    repo, space = working({"a.py": "", "pkg/sub/b.py": "b\n"})
    (repo / "was-empty").mkdir()
    before = repo.snapshot()
    assert jobs.run(space, cmd)["exit_code"] == 0
    after = repo.snapshot()
    undo_all(repo)
    assert repo.snapshot() == before
    undo_all(repo, "--change", Change.objects.first().id)
    assert repo.snapshot() == after
    undo_all(repo)
    assert repo.snapshot() == before


def test_a_folder_goes_with_its_last_file_whatever_the_order(coding):
    repo, space = coding()
    before = repo.snapshot()
    for change in [space.write_file(path=f"new/{name}", content="").json for name in ("a", "b")]:
        assert space.undo(change_id=change["change_id"]).ok
    assert repo.snapshot() == before


def test_a_file_is_not_restored_over_the_owners_folder(working):
    repo, space = working()
    jobs.run(space, "rm a.py")
    repo.write({"a.py/mine": ""})
    assert "is blocked by a folder" in space.undo().text
    assert len(standing()) == 1
