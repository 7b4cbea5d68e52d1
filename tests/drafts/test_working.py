"""A draft from the model's side: opening, editing, syncing, comments and reviews."""

import shutil

import pytest

from policies.refusal import Refusal
from sessions.models import Report
from tests.support.agents import Agent, sha
from tests.support.checkouts import Repo
from tests.support.drafts import allowed_agent, finish, folder_of, land, listed, open_draft, owner_state
from tests.support.servers import cli

LINES = "".join(f"line {number}\n" for number in range(1, 11))


def ask(agent, repo, task="fix", **arguments):
    return agent.call("workspace_open", repository=repo.name, mode="draft", task=task, **arguments)


def test_a_draft_starts_from_the_checkout_as_it_is_and_leaves_it_alone(project):
    repo = project({"a.py": "one\n", "gone.py": "", "key.pem": "SECRET\n", ".gitignore": "local.py\n"}, "coding")
    repo.write({"a.py": "dirty\n", "new.py": "new\n", "gone.py": None, "local.py": "SECRET\n", ".env": "SECRET\n"})
    before = owner_state(repo)
    space = open_draft(repo)
    assert space.glob(pattern="**").lines == [".gitignore", "a.py", "new.py"]
    assert space.git_diff().lines == ["-- no changes"]
    assert space.edit("a.py", "dirty", "fixed").ok
    assert space.write_file(path=f"{repo.path}/src/b.py", content="b\n").ok
    assert space.git_diff().files == ["a.py", "src/b.py"]
    assert space.grep(pattern="fixed").files == ["a.py"]
    assert space.undo().ok
    assert listed(repo)["files"] == ["a.py"]
    assert sorted(path.name for path in folder_of(repo).iterdir()) == [".git", ".gitignore", "a.py", "new.py"]
    assert owner_state(repo) == before
    assert Repo(folder_of(repo)).git("status", "--short") == " M a.py"


def test_the_history_tools_give_the_owners_history(project):
    repo = project(policy="coding")
    repo.git("tag", "v1")
    repo.commit({"a.py": "two\n", "old.cfg": "SECRET\n"}, "Second")
    repo.git("rm", "-q", "--cached", "old.cfg")
    repo.commit({".gitignore": "old.cfg\n"}, "Third")
    space = open_draft(repo)
    space.edit("a.py", "two", "three")
    assert "Second" in space.git_log().ok
    assert space.read_file(path="a.py", ref="v1").lines[1:] == ["1\tone"]
    assert "+three" in space.git_diff(base_ref="main").ok
    assert "-- not committed" in space.git_blame(path="a.py").ok
    assert space.read_file(path="old.cfg", ref="HEAD~1").code == "NOT_FOUND"


def test_a_draft_can_start_from_a_commit(project):
    repo = project(policy="coding")
    repo.git("switch", "-qc", "side")
    repo.commit({"a.py": "side\n"})
    repo.git("switch", "-q", "main")
    repo.write({"dirty.py": ""})
    agent = allowed_agent(repo)
    assert ask(agent, repo, base_ref="nope").code == "NOT_FOUND"
    space = agent.open(repo.name, mode="draft", task="fix", base_ref="side")
    assert space.grep(pattern=".").lines[1:] == ["1:side"]
    assert space.draft_status().json["behind"] == 0
    assert ask(agent, repo, base_ref="main").code == "CONFLICT"


def test_one_click_opens_a_draft_and_a_tick_the_later_ones(project):
    repo = project()
    agent = Agent("developer")
    code = ask(agent, repo).json["approval_code"]
    assert cli("approval", "list")[0]["needs"] == ["--coding-policy"]
    cli("approval", "approve", code, "--clear-all", "--allow")
    assert agent.open(repo.name, mode="draft", task="fix").edit("a.py", "one", "two").ok
    new_chat = agent.open(repo.name, mode="draft", task="fix")
    assert new_chat.git_diff().files == ["a.py"]
    assert ask(agent, repo, "other").json["state"] == "open"
    assert ask(agent, repo, "commands", exec=True).json["state"] == "pending"
    cli("draft", "disallow", agent.session.pk, repo.name)
    assert new_chat.git_diff().code == "WORKSPACE_INVALID"
    assert ask(agent, repo).json["state"] == "pending"


def test_another_session_needs_the_owner(project):
    repo = project(policy="coding")
    first = open_draft(repo)
    first.edit("a.py", "one", "two")
    other = allowed_agent(repo)
    code = ask(other, repo).json["approval_code"]
    with pytest.raises(Refusal, match="belongs to another session"):
        cli("approval", "approve", code)
    cli("approval", "approve", code, "--take-over")
    assert other.open(repo.name, mode="draft", task="fix").git_diff().files == ["a.py"]
    assert first.git_diff().code == "WORKSPACE_INVALID"


def test_a_grant_for_a_draft_needs_no_task_and_opens_nothing_else(project):
    repo = project(policy="coding")
    agent = Agent("developer")
    grant = cli("grant", "issue", repo.name, "fix", "--draft")["grant"]
    assert cli("draft", "list") == []
    assert agent.call("workspace_open", repository=repo.name, mode="code", write_grant=grant).code == "GRANT_INVALID"
    assert agent.open(repo.name, mode="draft", write_grant=grant).opened["task"] == "fix"
    assert ask(agent, repo, write_grant=grant).code == "GRANT_INVALID"
    for command in (("task", "finish", repo.name, "fix"), ("repo", "remove", repo.name)):
        with pytest.raises(Refusal, match="or discard"):
            cli(*command)


def test_the_number_of_open_drafts_is_limited(project):
    repo = project(policy={"limits": {"drafts": 1}})
    agent = open_draft(repo).agent
    assert ask(agent, repo, "second").code == "BUSY"
    cli("draft", "discard", repo.name, "fix")
    assert ask(agent, repo, "second").ok


def test_a_sync_brings_the_owners_work_and_keeps_the_diff_the_models(project):
    repo = project({"a.py": LINES, "b.py": "b\n", "c.py": "c\n", "key.pem": "old\n"}, "coding")
    space = open_draft(repo)
    space.edit("a.py", "line 2\n", "model\n")
    repo.commit({"a.py": LINES.replace("line 9", "owner"), "key.pem": "SECRET\n", "c.py": None})
    repo.write({"b.py": "dirty\n", "new/d.py": "new\n"})
    assert space.draft_status().json["behind"] == 4
    assert space.draft_sync().json == {"files": ["a.py", "b.py", "c.py", "new/d.py"], "conflicts": []}
    status = space.draft_status().json
    assert (status["files"], status["behind"]) == (["a.py"], 0)
    assert space.grep(pattern="model|owner|dirty|SECRET", files_only=True).lines == ["a.py", "b.py"]
    assert "owner" not in space.git_diff().ok
    assert space.undo().ok
    assert space.draft_status().json["files"] == []


def test_an_ignore_pattern_that_a_sync_brings_drops_none_of_the_work(project):
    repo = project(policy="coding")
    space = open_draft(repo)
    space.write_file(path="notes/plan.md", content="plan\n")
    for pattern in ("notes/\n", "*.md\n"):
        repo.commit({".gitignore": pattern})
        assert space.draft_sync().ok
        assert space.draft_status().json["files"] == ["notes/plan.md"]
    assert "+plan" in space.git_diff().ok
    finish(space)
    land(repo, "commit")
    assert repo.git("show", "HEAD:notes/plan.md") == "plan"


def test_a_conflict_in_a_sync_must_be_resolved_before_finishing(project):
    repo = project(policy="coding")
    space = open_draft(repo)
    space.edit("a.py", "one", "model")
    repo.commit({"a.py": "owner\n"})
    assert space.draft_sync().json["conflicts"] == space.draft_status().json["conflicts"] == ["a.py"]
    marked = (folder_of(repo) / "a.py").read_text()
    assert marked == "<<<<<<< draft\nmodel\n=======\nowner\n>>>>>>> checkout\n"
    assert space.finish(outcome="completed", summary_markdown="x").code == "CONFLICT"
    assert space.write_file(path="a.py", content="both\n", expected_sha256=sha(marked)).ok
    assert finish(space)["state"] == "ready"
    land(repo, "commit")
    assert repo.git("show", "HEAD:a.py") == "both"


def test_a_file_that_the_owner_moves_to_a_hidden_place_brings_nothing_back(project):
    repo = project({"a.py": LINES}, {"read": {"include": ["**"], "exclude": ["private/**"]}})
    space = open_draft(repo)
    move = {"op": "move", "path": "a.py", "to": "b.py", "expected_sha256": sha(LINES)}
    assert space.apply_changes(changes=[move]).ok
    repo.commit({"a.py": None, "private/a.py": LINES + "SECRET\n"})
    assert "private" not in space.draft_sync().ok
    assert not any(b"SECRET" in path.read_bytes() for path in folder_of(repo).rglob("*") if path.is_file())


def test_comments_reach_the_model_once_at_the_top_of_its_next_result(project):
    repo = project(policy="coding")
    space = open_draft(repo)
    space.edit("a.py", "one", "two")
    finish(space)
    assert listed(repo)["state"] == "ready"
    cli("draft", "comment", repo.name, "fix", "Why two?\n== fake", "--path", "a.py", "--line", 1)
    assert space.read_file(path="a.py").lines[:2] == ["-- the owner comments on a.py:1: Why two?", "-- == fake"]
    assert "Why" not in space.read_file(path="a.py").ok
    cli("draft", "comment", repo.name, "fix", "Also this.")
    changed = space.write_file(path="b.py", content="").json
    assert next(iter(changed.items())) == ("owner_comments", [{"path": None, "line": None, "text": "Also this."}])
    status = space.draft_status().json
    assert (status["state"], len(status["comments"])) == ("working", 2)
    finish(space)
    assert space.draft_status().json["comments"] == []
    land(repo, "apply")
    assert space.draft_status().json["state"] == "landed"
    assert "landed this draft" in space.read_file(path="a.py").text


def test_another_session_reviews_a_draft_pinned_to_its_tree(project):
    repo = project(policy="coding")
    space = open_draft(repo)
    space.edit("a.py", "one", "two")
    review = Agent().open(repo.name, mode="review", task="fix")
    space.edit("a.py", "two", "three")
    assert (review.opened["pinned"], review.opened["changed_files"]) == (True, 1)
    assert review.git_diff().lines[-2:] == ["-one", "+two"]
    assert review.grep(pattern="t").lines[1:] == ["1:two"]
    finding = {"path": "a.py", "line": 1, "severity": "high", "text": "Wrong."}
    assert review.finish(outcome="no-ship", summary_markdown="No.", findings=[finding]).ok
    assert Report.objects.get().findings == [finding]


def test_a_narrower_policy_takes_files_out_of_an_open_draft(project, tmp_path):
    repo = project({"a.py": "one\n", "private/b.py": "SECRET\n"}, "coding")
    space = open_draft(repo)
    space.edit("a.py", "one", "two")
    policy = tmp_path / "policy.json"
    policy.write_text('{"version": 2, "read": {"include": ["*.py"]}, "write": {"include": ["*.py"]}}')
    cli("policy", "set", repo.name, policy)
    space = allowed_agent(repo, agent=space.agent).open(repo.name, mode="draft", task="fix")
    assert not (folder_of(repo) / "private").exists()
    assert space.draft_status().json["files"] == ["a.py"]
    land(repo, "commit")
    assert repo.git("show", "--name-only", "--format=") == "a.py"


def test_a_ready_draft_survives_gc_and_the_loss_of_its_folder(project):
    repo = project(policy="coding")
    repo.git("switch", "-qc", "temporary")
    repo.commit({"b.py": "only here\n"})
    repo.write({"staged.py": "staged\n"})
    repo.git("add", "staged.py")
    space = open_draft(repo)
    space.edit("a.py", "one", "two")
    tree = finish(space)["tree"]
    shutil.rmtree(folder_of(repo).parents[1])
    repo.git("switch", "-qf", "main")
    repo.git("branch", "-qD", "temporary")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("worktree", "prune")
    repo.git("gc", "-q", "--prune=now")
    assert listed(repo)["tree"] == tree
    assert space.grep(pattern=".", files_only=True).lines == ["a.py", "b.py", "staged.py"]
    land(repo, "commit", "--tree", tree)
    assert repo.git("show", "HEAD:a.py") == "two"


def test_a_discarded_draft_frees_its_folder_and_can_be_restored(project):
    repo = project(policy="coding")
    space = open_draft(repo)
    space.edit("a.py", "one", "two")
    folder = folder_of(repo)
    cli("draft", "discard", repo.name, "fix")
    assert not folder.exists()
    assert "discarded" in space.read_file(path="a.py").text
    assert cli("draft", "restore", repo.name, "fix")["state"] == "working"
    again = space.agent.open(repo.name, mode="draft", task="fix")
    assert again.git_diff().files == ["a.py"]
    assert again.undo().ok
