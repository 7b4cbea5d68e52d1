"""A review that runs commands, in a throw-away tree from which nothing can land."""

from datetime import timedelta

import pytest
from django.utils import timezone

from policies.refusal import Refusal
from repos.checkout import registry
from repos.drafts.state import stores_folder
from repos.system.folders import drafts_folder
from sessions.drafts.cleanup import free_scratch_trees
from sessions.drafts.lifecycle import get_draft
from sessions.models import Draft, Grant, Report, Task, Workspace
from tests.support import local_jobs as jobs
from tests.support.agents import Agent
from tests.support.drafts import allowed_agent, finish, folder_of, land, listed, open_draft, owner_state
from tests.support.owner import Owner
from tests.support.servers import cli

CHECKS = {"checks": [{"id": "cat", "command": "cat a.py proof.py"}]}


@pytest.fixture(autouse=True)
def worker(state):
    with jobs.local_worker():
        yield


def ask(agent, repo, **arguments):
    return agent.call("workspace_open", repository=repo.name, mode="review", exec=True, **arguments)


def review(repo, *options, agent=None, **arguments):
    agent = agent or Agent("developer")
    cli("approval", "approve", ask(agent, repo, **arguments).json["approval_code"], *options)
    return agent.open(repo.name, mode="review", exec=True, **arguments)


def prove(space):
    """Writes and runs a test, and spoils the reviewed file. Returns what the job read."""
    assert space.apply_changes(changes=[{"op": "write", "path": "proof.py", "content": "proof\n"}]).ok
    job = jobs.run(space, "cat a.py proof.py; echo spoilt > a.py; git status --short")
    assert job["changed_files"] == ["a.py"]
    assert "spoilt" in space.read_file(path="a.py").ok
    assert space.git_status().lines[1:] == [" M a.py", "?? proof.py"]
    return job["output"].removesuffix(" M a.py\n?? proof.py\n")


def report(space):
    findings = [{"path": "a.py", "line": 1, "text": "Wrong."}]
    return Report.objects.get(
        pk=space.finish(outcome="no-ship", summary_markdown="No.", findings=findings).json["report_id"]
    )


def assert_no_tree_is_left(repo):
    assert [*drafts_folder().glob("*/*"), *stores_folder().glob("*")] == []
    assert repo.git("for-each-ref", "refs/repomcp") == ""


def test_a_pinned_review_under_a_read_only_policy(project, client):
    repo = project({"a.py": "one\n", ".env": "HIDDEN\n"})
    repo.git("switch", "-qc", "feature")
    repo.commit({"a.py": "two\n"})
    repo.git("switch", "-q", "main")
    before = owner_state(repo)
    agent = Agent("developer")
    pins = {"base_ref": "main", "head_ref": "feature"}
    assert ask(agent, repo, base_ref="main", head_ref="typo").code == "NOT_FOUND"
    assert ask(agent, repo, **pins).json["state"] == "pending"
    [request] = cli("approval", "list")
    assert (request["review"], request["needs"]) == ("main..feature", [])
    space = review(repo, "--exec", agent=agent, **pins)
    assert space.opened["head"] == repo.git("rev-parse", "feature")
    assert prove(space) == "two\nproof\n"
    assert "HIDDEN" not in jobs.run(space, "cat .env; git show HEAD:.env")["output"]
    assert space.git_diff().lines[-2:] == ["-one", "+two"]
    assert "one" in space.read_file(path="a.py", ref="main").ok
    assert space.undo().ok
    assert agent.call("repository_list").json["repositories"][0]["writable"] is False
    task = Task.objects.get()
    assert "Nothing in it can land" in Owner(client).get(f"tasks/{task.pk}/").text
    with pytest.raises(Refusal):
        get_draft(repo.record, task.name)
    assert report(space).verdict == "no-ship"
    space.workspace_close()
    assert_no_tree_is_left(repo)
    assert owner_state(repo) == before


def test_a_review_of_a_task_is_pinned_to_its_uncommitted_work_and_ends_with_its_phase(project):
    repo = project({"a.py": "one\n", "key.pem": "", ".gitattributes": "*.txt eol=crlf\n", "b.txt": "b\r\n"}, "coding")
    repo.write({"a.py": "two\n", "key.pem": "changed"})
    cli("task", "bind", repo.name, "work", "--phase", "review")
    space = review(repo, "--exec", task="work")
    repo.write({"a.py": "three\n"})
    assert prove(space) == "two\nproof\n"
    assert space.git_diff().files == ["a.py"]
    filed = report(space)
    assert (filed.task.name, filed.hidden_by_policy) == (space.opened["task"], 1) == ("work", 1)
    cli("task", "phase", repo.name, "work", "coding")
    assert space.git_diff().code == "WORKSPACE_INVALID"
    free_scratch_trees()
    assert_no_tree_is_left(repo)
    assert (repo / "a.py").read_text() == "three\n"


def test_a_review_of_a_draft_has_its_dependencies_and_leaves_it_alone(project, client):
    repo = project(policy=CHECKS)
    author = open_draft(repo, "fix", "--exec")
    jobs.run(author, "echo two > a.py; mkdir node_modules; echo installed > node_modules/dep")
    tree = listed(repo)["tree"]
    space = review(repo, "--exec", task="fix")
    cli("gc")
    assert prove(space) == "two\nproof\n"
    assert jobs.run(space, "cat node_modules/dep; rm node_modules/dep")["output"] == "installed\n"
    checked = jobs.finish(space, space.verify_project())
    assert (checked["passed"], checked["ran_in"]) == (True, "review")
    assert space.git_diff().lines[-2:] == ["-one", "+two"]
    assert space.draft_sync().code == "FORBIDDEN"
    report(space)
    assert (listed(repo)["tree"], (folder_of(repo) / "node_modules/dep").exists()) == (tree, True)
    page = Owner(client).get(f"drafts/{Draft.objects.get().pk}/").text
    assert ("Wrong." in page, "of another version" in page, "No check has run" in page) == (True, False, True)
    assert land(repo, "apply")["files"] == ["a.py"]
    assert (repo / "a.py").read_text() == "two\n"
    assert space.git_diff().code == "WORKSPACE_INVALID"
    free_scratch_trees()
    assert not list(drafts_folder().glob("*/*"))


def test_commands_need_the_tick_and_an_unused_or_expired_tree_is_removed(project):
    repo = project(policy=CHECKS)
    pins = {"base_ref": "main", "head_ref": "main"}
    space = review(repo, **pins)
    assert space.exec(cmd="true").code == "FORBIDDEN"
    agent = Agent("developer")
    cli("approval", "deny", ask(agent, repo, **pins).json["approval_code"])
    assert "denied commands" in ask(agent, repo, **pins).text
    cli("approval", "approve", ask(agent, repo, **pins).json["approval_code"], "--exec")
    free_scratch_trees()
    assert Task.objects.filter(finished_at=None).count() == 2
    for rows in (Workspace.objects, Grant.objects):
        rows.update(expires_at=timezone.now() - timedelta(seconds=1))
    free_scratch_trees()
    assert not Task.objects.filter(finished_at=None)
    assert_no_tree_is_left(repo)


@pytest.mark.slow
def test_a_dot_path_that_a_reviewer_asked_for_is_remembered_only_for_reading(project):
    repo = project({"a.py": "one\n", ".tool/config": "old\n"}, "coding")
    space = review(repo, base_ref="main", head_ref="main")
    pending = space.request_access(paths=[".tool/config"], reason="To try a setting").json
    cli("approval", "approve", pending["approval_code"], "--remember")
    assert space.edit(".tool/config", "old", "new").ok
    assert registry.get_repository(repo.name).policy.document["dot_paths"] == {"read": [".tool/config"], "write": []}


def test_an_allowance_with_commands_covers_reviews_up_to_the_limit_on_drafts(project):
    repo = project(policy={"limits": {"drafts": 1}})
    open_draft(repo).edit("a.py", "one", "two")
    reviewer = allowed_agent(repo)
    assert ask(reviewer, repo, task="fix").json["state"] == "pending"
    allowed_agent(repo, "--exec", agent=reviewer)
    space = reviewer.open(repo.name, mode="review", exec=True, task="fix")
    assert prove(space) == "two\nproof\n"
    assert ask(reviewer, repo, task="fix").json["state"] == "pending"
    cli("draft", "disallow", reviewer.session.pk, repo.name)
    assert space.git_diff().refused


def test_a_reviewer_gets_the_authors_summary_only_if_it_sees_all_that_the_author_did(project):
    def summary(**arguments):
        opened = reviewer.open(repo.name, mode="review", task="fix", **arguments).opened
        return opened["overview"].get("authors_summary", {}).get("text")

    repo = project({"a.py": "one\n", "src/b.py": ""}, "coding")
    author = open_draft(repo)
    author.edit("a.py", "one", "two")
    reviewer = allowed_agent(repo, "--exec")
    assert summary() is None
    finish(author, summary_markdown="a.py said one.")
    assert summary() == summary(exec=True) == "a.py said one."
    assert [source["kind"] for source in cli("audit", "list", "--limit", 1)[0]["sources"]] == ["note"]
    assert summary(scope_prefix="src") is None
    cli("policy", "set", repo.name, "read-only")
    assert summary() is None
