import errno
import itertools
import os
import signal

import pytest
from django.db import connection
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.audit import CLI
from policies.models import AuditEvent
from policies.refusal import Refusal
from repos.checkout import registry
from sessions.changes.writing import recover_interrupted_changes
from sessions.models import Change, Workspace
from tests.support import local_jobs as jobs
from tests.support.agents import Agent, sha
from tests.support.racing import race
from tests.support.servers import cli

FILES = {"edit.py": "one\n", "gone.py": "gone\n", "move.py": "move\n"}
BATCH = [
    {"op": "edit", "path": "edit.py", "old_text": "one", "new_text": "two", "expected_sha256": sha("one\n")},
    {"op": "delete", "path": "gone.py", "expected_sha256": sha("gone\n")},
    {"op": "move", "path": "move.py", "to": "new/deep/moved.py", "expected_sha256": sha("move\n")},
]
WRITING_CALLS = ("mkdir", "link", "rename", "replace", "unlink", "fsync", "fchmod")


def fail_at(monkeypatch, step, fault):
    """Calls `fault` just before the nth call that changes the disk."""
    calls = itertools.count()

    def wrapped(real):
        def call(*arguments, **options):
            if next(calls) == step:
                fault()
            return real(*arguments, **options)

        return call

    for name in WRITING_CALLS:
        monkeypatch.setattr(os, name, wrapped(getattr(os, name)))


def test_a_process_killed_at_any_step_leaves_all_or_nothing(coding, monkeypatch):
    repo, space = coding(FILES)
    before = repo.snapshot()
    space.apply_changes(changes=BATCH)
    after = repo.snapshot()
    outcomes = []
    space.undo()
    for step in itertools.count():
        connection.close()
        if (child := os.fork()) == 0:
            fail_at(monkeypatch, step, lambda: os.kill(os.getpid(), signal.SIGKILL))
            space.apply_changes(changes=BATCH, request_id=f"kill {step}")
            os._exit(0)
        if os.waitpid(child, 0)[1] == 0:
            break
        recover_interrupted_changes()
        assert repo.snapshot() in (before, after), step
        outcomes.append(repo.snapshot() == after)
        assert space.apply_changes(changes=BATCH, request_id=f"kill {step}").json["already_applied"] == outcomes[-1]
        assert space.undo().ok and repo.snapshot() == before
    assert len(outcomes) > 15 and outcomes == sorted(outcomes) and set(outcomes) == {False, True}


def test_a_process_killed_while_a_file_and_a_folder_swap_leaves_all_or_nothing(project, monkeypatch):
    repo = project({"file": "1\n", "folder/deep/a": "2\n"}, "coding")
    space = Agent("developer").code(repo.record, exec=True)
    before = repo.snapshot()
    with jobs.local_worker():
        jobs.run(space, "rm -r file folder; mkdir file; echo 3 > file/b; echo 4 > folder")
    after = repo.snapshot()
    rolled_back = 0
    while repo.snapshot() == after:
        connection.close()
        if (child := os.fork()) == 0:
            fail_at(monkeypatch, rolled_back, lambda: os.kill(os.getpid(), signal.SIGKILL))
            space.undo()
            os._exit(0)
        assert os.waitpid(child, 0)[1] != 0
        recover_interrupted_changes()
        rolled_back += 1
    assert repo.snapshot() == before
    assert rolled_back > 15


def test_a_disk_that_fills_at_any_step_leaves_all_or_nothing(coding):
    repo, space = coding(FILES)
    before = repo.snapshot()
    refusals = 0

    def no_space():
        raise OSError(errno.ENOSPC, "No space left on device")

    for step in range(50):
        with pytest.MonkeyPatch.context() as monkeypatch:
            fail_at(monkeypatch, step, no_space)
            reply = space.apply_changes(changes=BATCH)
        refusals += "disk is full" in reply.text
        assert reply.code == "UNAVAILABLE" or space.undo().ok
        assert repo.snapshot() == before, (step, reply.text)
    assert refusals > 10


def test_no_audit_row_no_change(coding):
    repo, space = coding(FILES)
    before = repo.snapshot()
    connection.cursor().execute("ALTER TABLE policies_auditevent RENAME TO away")
    assert space.apply_changes(changes=BATCH).code == space.read_file(path="edit.py").code == "UNAVAILABLE"
    assert repo.snapshot() == before and not Change.objects.exists()


@pytest.mark.parametrize("revocation", [("access", "off"), ("workspace", "revoke"), ("session", "role")])
def test_a_revocation_at_any_step_before_the_commit_wins(coding, revocation):
    repo, space = coding(FILES)
    before = repo.snapshot()
    half_applied = []

    def revoke():
        half_applied.append((repo / "edit.py").read_text() == "two\n")
        arguments = {"workspace": [Workspace.objects.get().pk], "session": [space.agent.session.pk, "code-reader"]}
        cli(*revocation, *arguments.get(revocation[0], ()))

    refusals = []
    for step in itertools.count():
        with pytest.MonkeyPatch.context() as monkeypatch:
            fail_at(monkeypatch, step, revoke)
            reply = space.apply_changes(changes=BATCH)
        if not reply.refused:
            break
        assert reply.code in ("FORBIDDEN", "WORKSPACE_INVALID")
        assert repo.snapshot() == before
        assert not Change.objects.exists()
        refusals.append(half_applied[-1])
        cli("access", "on")
        cli("session", "role", space.agent.session.pk, "developer")
        Workspace.objects.update(closed_at=None)
    # Some of the revocations came after a file had been replaced, so they had to be rolled back.
    assert True in refusals


def test_a_request_happens_once(coding):
    repo, space = coding()
    send = lambda **more: space.edit("a.py", "one", "one one", request_id="1", expected_sha256=sha("one\n"), **more)
    outcomes = [reply.json for reply in race(8, lambda _: send())]
    assert sorted(each.pop("already_applied") for each in outcomes) == [False] + [True] * 7
    assert outcomes == outcomes[:1] * 8 and (repo / "a.py").read_text() == "one one\n"
    assert send(replace_all=True).code == space.undo(request_id="1").code == "REQUEST_CONFLICT"
    space.workspace_close()
    assert space.agent.code(repo.record).write_file(path="b.py", content="", request_id="1").ok


def test_of_sixteen_edits_with_one_hash_one_wins(coding):
    repo, space = coding()
    edit = {"path": "a.py", "old_text": "one", "expected_sha256": sha("one\n")}
    codes = [reply.code for reply in race(16, lambda number: space.edit_file(new_text=f"one {number}", **edit))]
    assert sorted(codes) == ["STALE_HASH"] * 15 + ["ok"]
    assert (repo / "a.py").read_text() == f"one {codes.index('ok')}\n"
    assert AuditEvent.objects.filter(tool="edit_file").count() == 16


def test_undo_never_overwrites_later_work(coding):
    repo, space = coding({"a.py": "one\n", "b.py": "one\n"})
    first = space.edit("a.py", "one", "two").json["change_id"]
    space.edit("b.py", "one", "two")
    repo.write({"a.py": "the owner's\n"})
    assert "'a.py' was changed afterwards" in space.undo(change_id=first).text
    space.edit("a.py", "owner's", "model's")
    with pytest.raises(Refusal, match=r"a\.py"):
        cli("task", "undo", repo.name, "work")
    assert (repo / "b.py").read_text() == "two\n"
    assert space.undo().ok and space.undo().ok
    assert ((repo / "a.py").read_text(), (repo / "b.py").read_text()) == ("the owner's\n", "one\n")


def test_the_owner_can_undo_a_finished_task(coding):
    repo, space = coding(FILES)
    before = repo.snapshot(with_git=True)
    assert space.apply_changes(changes=BATCH).ok and space.edit("new/deep/moved.py", "move", "moved").ok
    cli("task", "finish", repo.name, "work")
    assert len(cli("task", "undo", repo.name, "work")["restored"]) == 4
    assert repo.snapshot(with_git=True) == before
    assert cli("task", "undo", repo.name, "work") == {"restored": []}


names = st.sampled_from(["a", "b", "d/a", "d/e/b"])
steps = st.tuples(
    st.sampled_from(["edit", "write", "write", "delete", "move"]), names, names, st.text("xy\n", max_size=4)
)


def follow(model, op, path, to, text):
    """The change for the tool, and whether the model took it."""
    change = {"op": op, "path": path, **({"expected_sha256": sha(model[path])} if path in model else {})}
    change |= {"edit": {"old_text": "x", "new_text": text}, "write": {"content": text}, "move": {"to": to}}.get(op, {})
    if op != "write" and (
        path not in model or (op == "edit" and model[path].count("x") != 1) or (op == "move" and to in model)
    ):
        return change, False
    old = model.pop(path, "")
    model |= {"edit": {path: old.replace("x", text)}, "write": {path: text}, "move": {to: old}}.get(op, {})
    return change, True


def test_random_batches_and_undos_match_a_model(coding):
    start = {"a": "x\n", "b": "y\n"}
    repo, space = coding(start)
    blank = repo.snapshot()

    @settings(max_examples=settings().max_examples // 2)
    @given(st.lists(st.none() | st.lists(steps, min_size=1, max_size=4), max_size=6))
    def check(actions):
        history = [start]
        for batch in actions:
            if batch is None:
                assert space.undo().refused == (len(history) == 1)
                history = history[:-1] or history
            else:
                model = dict(history[-1])
                sent, taken = zip(*(follow(model, *step) for step in batch), strict=True)
                assert space.apply_changes(changes=list(sent)).refused != all(taken)
                history += [model] if all(taken) else []
            assert {path: data.decode() for path, (_, data) in repo.snapshot().items() if data is not None} == history[
                -1
            ]
        cli("task", "undo", repo.name, "work")
        assert repo.snapshot() == blank

    check()


def test_an_agents_undo_obeys_todays_write_policy(coding):
    repo, space = coding()
    assert space.edit("a.py", "one", "two").ok
    narrower = repo.record.policy.parsed.model_validate(
        {**repo.record.policy.parsed.as_json(), "write": {"include": ["src/**"]}}
    )
    registry.set_policy(repository=repo.record, policy=narrower, actor=CLI)
    assert space.agent.code(repo.record).undo().code == "FORBIDDEN" and (repo / "a.py").read_text() == "two\n"
