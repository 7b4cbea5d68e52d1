"""Drafts when things around them change: the checkout, the owner's permission, other sessions, and time."""

import os
import shutil
from datetime import timedelta

import pytest
from django.utils import timezone

from policies.refusal import Refusal
from repos.drafts.tree import DraftTree
from sessions.drafts.cleanup import remove_old_drafts, total_disk_use
from sessions.models import Draft, Workspace
from tests.support.checkouts import Repo
from tests.support.drafts import allowed_agent, finish, folder_of, land, listed, open_draft, owner_state
from tests.support.racing import race
from tests.support.servers import cli


def ask(agent, repo, **arguments):
    return agent.call("workspace_open", repository=repo.name, mode="draft", **{"task": "fix", **arguments})


def test_a_draft_whose_checkout_is_away_can_be_discarded_and_loses_nothing(project, tmp_path):
    repo = project(policy="coding")
    space = open_draft(repo)
    space.edit("a.py", "one", "two")
    repo.path.rename(tmp_path / "moved")
    assert "checkout is gone" in space.draft_status().text
    with pytest.raises(Refusal, match="checkout is gone"):
        land(repo, "apply")
    assert cli("draft", "discard", repo.name, "fix")["state"] == "discarded"
    remove_old_drafts()
    (tmp_path / "moved").rename(repo.path)
    remove_old_drafts()
    assert not folder_of(repo).exists()
    assert cli("draft", "restore", repo.name, "fix")["files"] == ["a.py"]


def test_a_repository_whose_checkout_was_deleted_can_be_removed(project):
    repo = project(policy="coding")
    open_draft(repo)
    shutil.rmtree(repo.path)
    cli("draft", "discard", repo.name, "fix")
    cli("repo", "remove", repo.name)
    assert total_disk_use() == 0


def test_old_drafts_are_removed_with_their_refs_and_open_ones_never(project):
    repo = project(policy="coding")
    open_draft(repo, "old")
    cli("draft", "discard", repo.name, "old")
    open_draft(repo).edit("a.py", "one", "two")
    cli("grant", "issue", repo.name, "unused", "--draft")
    cli("access", "off")
    old = Draft.objects.get(task__name="old")
    long_ago = timezone.now() - timedelta(days=31)
    Draft.objects.update(created_at=long_ago)
    old.update(ended_at=long_ago)
    assert remove_old_drafts() == 1
    assert not os.path.exists(old.git_dir)
    assert old.pk not in repo.git("for-each-ref")
    assert [draft["task"] for draft in cli("draft", "list")] == ["fix"]
    assert land(repo, "apply")["files"] == ["a.py"]


def test_a_restore_that_is_refused_takes_no_disk(project):
    repo = project(policy={"limits": {"drafts": 1}})
    open_draft(repo)
    cli("draft", "discard", repo.name, "fix")
    open_draft(repo, "other")
    with pytest.raises(Refusal, match="open drafts"):
        cli("draft", "restore", repo.name, "fix")
    assert not folder_of(repo).exists()


def test_a_rebuilt_folder_does_not_take_back_a_sync(project):
    repo = project({"a.py": "one\n", "gone.py": "gone\n"}, "coding")
    space = open_draft(repo)
    space.edit("a.py", "one", "two")
    finish(space)
    repo.commit({"gone.py": None})
    space.draft_sync()
    shutil.rmtree(folder_of(repo))
    assert listed(repo)["files"] == ["a.py"]


def test_a_second_sync_still_names_the_unresolved_conflicts(project):
    repo = project(policy="coding")
    space = open_draft(repo)
    space.edit("a.py", "one", "model")
    repo.write({"a.py": "owner\n"})
    assert space.draft_sync().json["conflicts"] == space.draft_sync().json["conflicts"] == ["a.py"]


@pytest.mark.parametrize("revocation", ["access off", "draft disallow {session} {repo}", "session revoke {session}"])
def test_a_revocation_while_the_files_are_written_wins(project, monkeypatch, revocation):
    repo = project(policy="coding")
    agent = allowed_agent(repo)
    create = DraftTree.create

    def create_and_revoke(tree, commit):
        create(tree, commit)
        cli(*revocation.format(session=agent.session.pk, repo=repo.name).split())

    monkeypatch.setattr(DraftTree, "create", create_and_revoke)
    assert ask(agent, repo).code not in ("ok", "INTERNAL")
    assert not Workspace.objects.exists()


def test_of_the_sessions_that_race_for_a_name_one_gets_it(project):
    repo = project(policy="coding")
    agents = [allowed_agent(repo), allowed_agent(repo)]
    states = race(4, lambda number: ask(agents[number % 2], repo).json["state"])
    assert states in (["open", "pending"] * 2, ["pending", "open"] * 2)
    assert Draft.objects.get().session == agents[states.index("open")].session


def test_the_draft_of_a_removed_session_needs_the_owner(project):
    repo = project(policy="coding")
    open_draft(repo).agent.session.delete()
    assert ask(allowed_agent(repo), repo).json["state"] == "pending"


def test_a_mistyped_scope_makes_no_draft(project):
    repo = project(policy="coding")
    assert ask(allowed_agent(repo), repo, scope_prefix="nope").code == "NOT_FOUND"
    assert not Draft.objects.exists()


def test_a_file_that_was_not_picked_is_not_deleted_to_make_room(project):
    repo = project({"tool": "the owner's\n"}, "coding")
    open_draft(repo)
    Repo(folder_of(repo)).write({"tool": None, "tool/main.py": "new\n"})
    before = owner_state(repo)
    with pytest.raises(Refusal, match="take the place of 'tool'"):
        land(repo, "commit", "--only", "tool/main.py")
    assert owner_state(repo) == before


@pytest.mark.parametrize("name", ["main", "a\0b"])
def test_a_new_branch_needs_a_name_of_its_own(project, name):
    repo = project({}, "coding")
    open_draft(repo).write_file(path="a.py", content="one\n")
    with pytest.raises(Refusal, match="Choose another"):
        land(repo, "branch", "--branch", name)
