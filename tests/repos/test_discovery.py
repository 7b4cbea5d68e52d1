import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repos.checkout import discovery
from repos.git.remotes import parse_project_query, parse_remote
from tests.support.agents import Agent
from tests.support.checkouts import Repo
from tests.support.servers import cli


def create_clone(path, url="git@github.com:Team/App.git"):
    repo = Repo.create(path)
    repo.git("remote", "add", "origin", url)
    return repo


def find_paths(agent, repository):
    checkouts = agent.call("find_checkout", repository=repository).json["checkouts"]
    return [checkout["path"] for checkout in checkouts]


def test_any_form_of_a_remote_finds_the_checkout(state, tmp_path):
    app = create_clone(tmp_path / "code/app")
    deep = create_clone(tmp_path / "code/a/b/deep", "ssh://git@git.example:2222/group/sub/deep.git")
    cli("root", "add", tmp_path / "code", "--profile", "work")
    agent = Agent("discovery")
    for remote in (
        "team/app",
        "GitHub.com/team/app",
        "https://u:p@github.com:443/team/APP.git/",
        "ssh://git@ssh.github.com:443/team/app",
    ):
        assert find_paths(agent, remote) == [str(app.path)]
    for remote in ("group/sub/deep", "git.example/group/sub/deep", "git.example:group/sub/deep.git"):
        assert find_paths(agent, remote) == [str(deep.path)]
    assert find_paths(agent, "gitlab.com/team/app") == []
    assert find_paths(agent, "sub/deep") == []
    assert agent.call("find_checkout", repository="app").code == "INVALID_ARGUMENT"


@given(st.sampled_from(["https://", "ssh://", ""]), st.text("ab:/@#?", max_size=6), st.text(max_size=20))
def test_an_identity_never_holds_a_password(scheme, padding, tail):
    separator = "/" if scheme else ":"
    url = f"{scheme}user:{padding}secret{padding}@host.example{separator}a/b{tail}"
    assert "secret" not in str(parse_remote(url))


@pytest.mark.parametrize(
    ("limit", "cut_by", "repositories"),
    [("MAX_FOLDERS_PER_ROOT", "folders", 0), ("MAX_REPOSITORIES", "repositories", 2), ("", "depth", 3)],
)
def test_a_scan_skips_links_and_dependencies_and_names_the_limit_it_hit(
    state, tmp_path, monkeypatch, limit, cut_by, repositories
):
    for folder in ("code/a", "code/b", "code/c", "code/node_modules/d", "code/1/2/3/4/e", "outside"):
        create_clone(tmp_path / folder)
    (tmp_path / "code/link").symlink_to(tmp_path / "outside")
    cli("root", "add", tmp_path / "code")
    if limit:
        monkeypatch.setattr(discovery, limit, 2)
    [root] = Agent("discovery").call("repository_roots").json["profiles"][0]["roots"]
    assert root["cut_by"] == cut_by
    assert root["repositories"] == repositories


def test_a_roles_root_folders_limit_discovery(state, tmp_path):
    inside = create_clone(tmp_path / "code/work/app")
    outside = create_clone(tmp_path / "code/private/app")
    (tmp_path / "code/work/link").symlink_to(outside.path)
    cli("root", "add", tmp_path / "code")
    cli("role", "add", "work", "--like", "app-control", "--root", tmp_path / "code/work")
    agent = Agent("work")
    assert find_paths(agent, "team/app") == [str(inside.path)]
    assert agent.call("repository_info", repository=str(inside.path)).ok
    assert agent.call("repository_roots").json["profiles"][0]["roots"] == [
        {"path": str(tmp_path / "code/work"), "repositories": 1, "truncated": False}
    ]
    for tool in ("repository_info", "watch_repository", "app_open", "app_refresh"):
        assert agent.call(tool, repository=str(tmp_path / "code/work/link")).code == "NOT_FOUND"
    assert Agent().call("workspace_open", repository=str(inside.path)).code == "NOT_FOUND"


def test_the_worktrees_that_need_attention_come_first(project, tmp_path):
    repo = project()
    for name in ("clean", "dirty", "gone", "conflicted"):
        repo.git("worktree", "add", "-q", tmp_path / name)
    repo.commit({"a.py": "main\n"})
    (tmp_path / "dirty/new").write_text("")
    shutil.rmtree(tmp_path / "gone")
    Repo(tmp_path / "conflicted").commit({"a.py": "side\n"})
    Repo(tmp_path / "conflicted").git("merge", "main", check=False)
    info = Agent("metadata").call("repository_info", repository=repo.name, max_worktrees=3).json
    listed = [(Path(worktree["path"]).name, worktree["missing"]) for worktree in info["worktrees"]]
    assert listed == [("conflicted", False), ("gone", True), ("dirty", False)]
    assert info["branch"] == "main"
    assert info["default_branch"] == "main"
    assert info["summary"]["total"] == 5
    assert info["summary"]["needing_attention"] == 3


def test_a_separately_registered_worktree_can_be_disabled_on_its_own(project, tmp_path):
    repo = project()
    agent = Agent()
    repo.git("worktree", "add", "-q", tmp_path / "side")
    space = agent.open(repo.name, worktree="side")
    side = cli("repo", "add", tmp_path / "side")
    cli("repo", "disable", side["name"])
    assert space.read_file(path="a.py").refused
    assert agent.call("workspace_open", repository=repo.name, worktree="side").refused
    assert agent.call("repository_info", repository=repo.name).json["summary"]["total"] == 1


def test_host_aliases_and_page_urls_are_parsed_and_an_ambiguous_query_is_not():
    assert parse_remote("git@github.com-work:o/c.git") == parse_project_query("https://www.github.com/o/c/pull/3")
    assert parse_remote("https://host.example/o/c.git?token=ab@secret/tail") is None


def test_recent_means_last_opened(project):
    first = project()
    second = project()
    agent = Agent()
    for repo in (first, second):
        agent.open(repo.name)
        assert agent.call("repository_list", sort="recent").json["repositories"][0]["name"] == repo.name
