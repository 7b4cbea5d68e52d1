import json

import pytest
from typer.testing import CliRunner

from policies.refusal import Refusal
from repomcp_site.cli.app import app
from tests.support.checkouts import Repo
from tests.support.servers import cli


def printed(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False).stdout


def test_registering_and_resolving(state, tmp_path):
    repo = Repo.create(tmp_path / "my app", {"src/a.py": ""})
    assert cli("repo", "add", repo.path)["name"] == cli("repo", "resolve", repo / "src/a.py")["name"] == "my-app"
    other = Repo.create(tmp_path / "other/my app")
    for path, said in ((repo.path, "already registered"), (repo / "src", "Give its root"), (other.path, "is taken")):
        with pytest.raises(Refusal, match=said):
            cli("repo", "add", path)
    before = repo.snapshot(with_git=True)
    cli("repo", "remove", "my-app")
    assert cli("repo", "list") == [] and repo.snapshot(with_git=True) == before


def test_a_shown_policy_can_be_set_again_and_explained(project, tmp_path):
    repo = project({".gitignore": "*.log\n"}, "coding")
    (tmp_path / "policy.json").write_text(printed("policy", "show", repo.name))
    assert cli("policy", "set", repo.name, tmp_path / "policy.json")["changed"] is False
    assert cli("policy", "explain", repo.name, "a.log")["read"] == {
        "allowed": False,
        "reason": "Git ignores it, and it is not tracked",
    }
    assert cli("policy", "explain", repo.name, ".gitignore")["write"]["reason"] == "write.exclude has **/.*"


def test_a_bad_policy_changes_nothing(project, tmp_path):
    repo = project()
    (tmp_path / "policy.json").write_text('{"version": 2}')
    with pytest.raises(Refusal, match="read: Field required"):
        cli("policy", "set", repo.name, tmp_path / "policy.json")
    assert cli("repo", "list")[0]["policy"] == "read-only"


def test_other_peoples_text_stays_text_in_the_terminal(coding):
    repo, space = coding()
    hostile = "\x1b]0;title\x07[bold]{{7*7}}\u202e"
    cli("session", "link", "--role", "metadata", "--name", hostile)
    space.finish(outcome="completed", summary_markdown=hostile)
    space.agent.call("workspace_open", repository=repo.name, mode="code", reason=hostile)
    for command in (
        "session list",
        "approval list",
        "audit list",
        "audit export --format csv",
        f"task report {repo.name} work",
    ):
        text = printed(*command.split())
        assert "[bold]{{7*7}}" in text and not set("\x1b\x07\u202e") & set(text), command


def test_owner_actions_are_rows_marked_as_the_command_lines(project):
    repo = project()
    cli("repo", "disable", repo.name)
    rows = [json.loads(line) for line in printed("audit", "export", "--format", "jsonl").splitlines()]
    assert [(row["tool"], row["via"], row["repository"]) for row in rows] == [
        ("repo add", "cli", repo.name),
        ("repo disable", "cli", repo.name),
    ]
    assert cli("audit", "verify") == {"ok": True, "rows": 2, "problem": None}
