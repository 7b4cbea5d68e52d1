"""kill -9 at each step of a draft's life leaves that step done or not done, and a retry works.

Run this with REPOMCP_TEST_PROFILE=soak after any change to those steps: without it, only every third one is tried.
"""

import os
import signal

import pytest

from policies.audit import CLI
from policies.models import AuditEvent
from policies.refusal import Refusal
from sessions.changes.writing import recover_interrupted_changes
from sessions.drafts.cleanup import remove_old_drafts
from sessions.drafts.landing import LandAs, LandingRequest, land_draft
from sessions.drafts.landing_record import recover_landings
from sessions.drafts.lifecycle import content_of, discard_draft, get_draft, restore_draft
from tests.support.checkouts import Repo
from tests.support.drafts import allowed_agent, finish, open_draft, owner_state
from tests.support.killing import is_killed_at, steps_to_kill_at
from tests.support.random_edits import files_in

pytestmark = pytest.mark.slow

LINES = "".join(f"line {number}\n" for number in range(1, 14))


def recover(repo):
    """Does what a server does when it starts, and checks that nothing of ours is left in the owner's repository."""
    recover_interrupted_changes()
    recover_landings()
    remove_old_drafts()
    names = [name for _, _, names in os.walk(repo.path) for name in names]
    assert not [name for name in names if "repomcp" in name or name.endswith(".lock") or name.startswith("tmp_")]
    repo.git("fsck", "--strict")


def draft_in(repo):
    return get_draft(repo.record, "fix")


@pytest.fixture
def edited(project):
    """Returns a repository with staged and unstaged work, and a draft that edits, adds and deletes a file."""

    def make():
        repo = project({"a.py": LINES, "gone.py": "gone\n", "key.pem": "hidden\n"}, "coding")
        repo.write({"a.py": LINES.replace("line 1\n", "staged\n")})
        repo.git("add", "a.py")
        space = open_draft(repo)
        text = (repo / "a.py").read_text()
        Repo(draft_in(repo).root).write({"a.py": text.replace("line 7", "model"), "gone.py": None, "new/b.py": "b\n"})
        repo.write({"a.py": text.replace("line 13", "unstaged")})
        return repo, space

    return make


def test_opening(project):
    repo = project({"a.py": LINES, "key.pem": "hidden\n"}, {"limits": {"drafts": 1}})
    repo.write({"new/dirty.py": "dirty\n"})
    agent = allowed_agent(repo)
    before = owner_state(repo)

    def open_it():
        return agent.open(repo.name, mode="draft", task="fix")

    for step in steps_to_kill_at():
        if not is_killed_at(step, open_it):
            break
        recover(repo)
        assert open_it().draft_status().json["files"] == []
        assert files_in(draft_in(repo).root) == files_in(repo.path)
        assert owner_state(repo) == before
        discard_draft(draft=draft_in(repo), actor=CLI)
    assert step > 20


def test_syncing(edited):
    repo, space = edited()
    folder = draft_in(repo).root
    space.draft_sync()
    outcomes = []
    for number, step in enumerate(steps_to_kill_at()):
        # Each round edits the file that the draft edits, and swaps a file and a folder.
        old, new = ("swap", "swap/file") if number % 2 else ("swap/file", "swap")
        if step:
            repo.git("rm", "-q", old)
        repo.commit({"a.py": LINES.replace("line 13", f"round {step}"), new: "swapped\n"})
        before = files_in(folder)
        was_killed = is_killed_at(step, lambda: space.draft_sync().ok)
        recover(repo)
        outcomes.append(space.draft_status().json["behind"] == 0)
        recovered = files_in(folder)
        assert space.draft_sync().json["conflicts"] == []
        after = files_in(folder)
        assert recovered == (after if outcomes[-1] else before), step
        assert after["a.py"].text == LINES.replace("line 13", f"round {step}").replace("line 7", "model")
        assert after.keys() == {"a.py", "new/b.py", new}
        if not was_killed:
            break
    assert list(content_of(draft_in(repo)).changes) == ["a.py", "gone.py", "new/b.py"]
    assert set(outcomes) == {False, True}


def as_landed(repo):
    """Returns the owner's state without commit ids, which depend on the time."""
    return owner_state(repo)[:2], repo.git("log", "--branches", "--topo-order", "--format=%T %D %s")


def land_it(repo, how):
    return land_draft(draft=draft_in(repo), request=LandingRequest(how), actor=CLI)


@pytest.mark.parametrize("how", LandAs)
def test_landing(edited, how):
    repo, _ = edited()
    before = as_landed(repo)
    land_it(repo, how)
    after = as_landed(repo)
    outcomes = []
    for step in steps_to_kill_at():
        # A draft that has not landed is tried again, and gets further.
        if not draft_in(repo).is_active:
            repo, _ = edited()
        was_killed = is_killed_at(step, lambda repo=repo: land_it(repo, how))
        recover(repo)
        draft = draft_in(repo)
        outcomes.append(draft.state == "landed")
        assert as_landed(repo) == (after if outcomes[-1] else before), step
        assert AuditEvent.objects.filter(tool="draft land", repository=repo.name).count() == outcomes[-1]
        if outcomes[-1]:
            assert not os.path.exists(draft.root)
            assert repo.git("for-each-ref", "refs/repomcp") == ""
            with pytest.raises(Refusal, match="already landed"):
                land_it(repo, how)
        if not was_killed:
            break
    assert set(outcomes) == {False, True}


@pytest.mark.parametrize(
    ("killed_in", "landed_as", "status"),
    [("OwnerRepository.move_ref", "apply", " M a.py"), ("IndexUpdate.finish", "commit", "")],
)
def test_the_owner_removes_the_lock_that_a_killed_commit_left(project, monkeypatch, killed_in, landed_as, status):
    repo = project(policy="coding")
    open_draft(repo).edit("a.py", "one", "two")

    def land_until_killed():
        monkeypatch.setattr(
            f"repos.drafts.committing.{killed_in}", lambda *_, **__: signal.raise_signal(signal.SIGKILL)
        )
        land_it(repo, LandAs.COMMIT)

    assert is_killed_at(None, land_until_killed)
    (repo / ".git/index.lock").unlink()
    recover(repo)
    assert (draft_in(repo).outcome["as"], repo.git("status", "--short")) == (landed_as, status)


@pytest.mark.parametrize("killed", [discard_draft, restore_draft])
def test_discarding_and_restoring(edited, killed):
    repo, space = edited()
    finish(space)
    folder = draft_in(repo).root
    before = owner_state(repo)
    states = set()
    for step in steps_to_kill_at():
        # This edit has not been read yet, so only the discard can save it.
        Repo(folder).write({"late.py": f"{step}\n"})
        files = files_in(folder)
        if killed is restore_draft:
            discard_draft(draft=draft_in(repo), actor=CLI)
        was_killed = is_killed_at(step, lambda: killed(draft=draft_in(repo), actor=CLI))
        recover(repo)
        draft = draft_in(repo)
        states.add(draft.is_active)
        assert os.path.exists(folder) == draft.is_active
        if not draft.is_active:
            restore_draft(draft=draft, actor=CLI)
        assert list(content_of(draft).changes) == ["a.py", "gone.py", "late.py", "new/b.py"]
        assert (files_in(folder), owner_state(repo)) == (files, before), step
        if not was_killed:
            break
    assert states == {False, True}
