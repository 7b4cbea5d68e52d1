"""Slow, interrupted and racing operations: a sleeping laptop, a power cut, a wait for a lock."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from policies.refusal import Code, Refusal
from repomcp_site.maintenance.cleanup import clean_up
from repos.git.program import Git
from repos.system.edit_lock import edit_lock
from sessions.models import Job, Workspace
from sessions.runs import planning
from tests.support import local_jobs as jobs
from tests.support.agents import Agent, Space, sha
from tests.support.programs import eventually
from tests.support.servers import cli

REVOCATIONS = {
    "turned agent access off": lambda repo, session: cli("access", "off"),
    "code-reader lacks": lambda repo, session: cli("session", "role", session.pk, "code-reader"),
    "session was revoked": lambda repo, session: cli("session", "revoke", session.pk),
    "revoked this workspace": lambda repo, session: cli("workspace", "revoke", Workspace.objects.get().pk),
    "disabled the repository": lambda repo, session: cli("repo", "disable", repo.name),
    "changed the repository's policy": lambda repo, session: cli("policy", "set", repo.name, "read-only"),
    "finished its task": lambda repo, session: cli("task", "finish", repo.name, "work"),
    "rebound its task": lambda repo, session: cli("task", "rebind", repo.name, "work"),
    "moved its task to review": lambda repo, session: cli("task", "phase", repo.name, "work", "review"),
    "elsewhere does not reach": lambda repo, session: (
        cli("role", "add", "elsewhere", "--like", "developer", "--root", repo / ".git"),
        cli("session", "role", session.pk, "elsewhere"),
    ),
}


def let_days_pass(monkeypatch):
    """As when a laptop sleeps: the wall clock runs on, and the monotonic one does not."""
    real_time = time.time
    monkeypatch.setattr(time, "time", lambda: real_time() + 3 * 24 * 3600)


@pytest.mark.parametrize("sleeps_during_the_job", [False, True])
def test_a_job_can_be_undone_after_the_machine_slept(project, monkeypatch, sleeps_during_the_job):
    repo = project(policy="coding")
    repo.write({"a.py": "uncommitted\n"})
    time.sleep(0.03)
    space = Agent("developer").code(repo.record, exec=True)
    with jobs.local_worker():
        server = jobs.start_server(space)
        if not sleeps_during_the_job:
            jobs.stop(space, server)
        let_days_pass(monkeypatch)
        clean_up()
        if sleeps_during_the_job:
            repo.write({"a.py": "overwritten\n"})
            jobs.stop(space, server)
        else:
            jobs.run(space, "echo overwritten > a.py")
    assert space.undo().ok
    assert (repo / "a.py").read_text() == "uncommitted\n"


@pytest.mark.parametrize("reason", REVOCATIONS)
def test_an_edit_that_waits_for_the_lock_is_stopped_with_the_reason(coding, monkeypatch, reason):
    repo, space = coding()
    attempts = []
    monkeypatch.setattr(
        "repos.system.locking.time.sleep", lambda seconds, sleep=time.sleep: attempts.append(sleep(seconds))
    )

    def edit():
        try:
            return space.edit_file(path="a.py", old_text="one", new_text="two", expected_sha256=sha("one\n"))
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool, edit_lock(str(repo.path)):
        waiting = pool.submit(edit)
        while not attempts:
            os.sched_yield()
        REVOCATIONS[reason](repo, space.agent.session)
        # The answer comes while the lock is still held.
        reply = waiting.result(20)
    assert reply.refused
    assert reason in reply.text
    assert reason in space.write_file(path="b.py", content="").text
    assert (repo / "a.py").read_text() == "one\n"


@pytest.mark.parametrize("reason", REVOCATIONS)
def test_a_job_that_loses_its_authority_says_why(project, reason):
    repo = project(policy="coding")
    space = Agent("developer").code(repo.record, exec=True)
    with jobs.local_worker():
        job_id = jobs.start_server(space)
        REVOCATIONS[reason](repo, space.agent.session)
        eventually(lambda: Job.objects.get(pk=job_id).state == "cancelled")
    assert reason in Job.objects.get(pk=job_id).reason


def test_git_never_runs_inside_the_write_transaction(project, monkeypatch):
    repo = project(policy="coding")
    repo.git("switch", "-c", "feature")
    repo.commit({"src/b.py": ""})
    cli("task", "bind", repo.name, "work")
    grant = cli("grant", "issue", repo.name, "work")["grant"]
    calls = []
    real = Git.run_unchecked

    def watched(git, *arguments, **options):
        calls.append((arguments[0], connection.in_atomic_block))
        return real(git, *arguments, **options)

    monkeypatch.setattr(Git, "run_unchecked", watched)
    arguments = {"repository": repo.name, "kind": "review", "prompt": "Review it."}
    planning.plan(planning.find_or_create_run("1", arguments, resuming=False))
    repo.commit({"src/c.py": ""})
    Agent("developer").open(repo.name, mode="code", write_grant=grant, scope_prefix="src")
    assert ("diff-tree", False) in calls
    assert [command for command, in_transaction in calls if in_transaction] == []


def test_a_failed_open_changes_nothing(project, monkeypatch):
    repo = project(policy="coding")
    agent = Agent("developer")
    cli("task", "bind", repo.name, "work")
    arguments = {"mode": "code", "write_grant": cli("grant", "issue", repo.name, "work")["grant"], "request_id": "1"}

    def fail_to_open():
        def fail(checkout):
            raise Refusal(Code.TIMEOUT, "git took too long.")

        with monkeypatch.context() as patch:
            patch.setattr("repos.queries.overview.describe", fail)
            assert agent.call("workspace_open", repository=repo.name, **arguments).code == "TIMEOUT"

    fail_to_open()
    space = Space(agent, agent.call("workspace_open", repository=repo.name, **arguments).json)
    fail_to_open()
    assert space.edit("a.py", "one", "two").ok


def test_a_journal_file_that_a_power_cut_damaged_is_written_again(coding, state):
    repo, space = coding()
    stored = state / "journal" / sha("one\n")[:2] / sha("one\n")
    stored.parent.mkdir(parents=True)
    stored.write_bytes(b"\0\0\0\0")
    assert space.edit("a.py", "one", "two").ok
    assert space.undo().ok
    assert (repo / "a.py").read_text() == "one\n"


def test_a_journal_file_that_was_never_synced_is_synced_before_it_is_relied_on(coding, state, monkeypatch):
    _, space = coding()
    stored = state / "journal" / sha("one\n")[:2] / sha("one\n")
    stored.parent.mkdir(parents=True)
    stored.write_bytes(b"one\n")
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda handle: synced.add(os.fstat(handle).st_ino))
    assert space.edit("a.py", "one", "two").ok
    assert {stored.stat().st_ino, stored.parent.stat().st_ino} <= synced
