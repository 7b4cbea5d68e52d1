import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repos.checkout import discovery
from repos.git.remotes import parse_remote, parse_wanted
from tests.support.agents import Agent
from tests.support.checkouts import Repo
from tests.support.servers import cli


def cloned(path, url="git@github.com:Team/App.git"):
    repo = Repo.create(path)
    repo.git("remote", "add", "origin", url)
    return repo


def paths(agent, wanted):
    return [each["path"] for each in agent.call("find_checkout", repository=wanted).json["checkouts"]]


def test_any_spelling_finds_the_checkout(state, tmp_path):
    app, deep = (
        cloned(tmp_path / "code/app"),
        cloned(tmp_path / "code/a/b/deep", "ssh://git@git.example:2222/group/sub/deep.git"),
    )
    cli("root", "add", tmp_path / "code", "--profile", "work")
    agent = Agent("discovery")
    for spelling in (
        "team/app",
        "GitHub.com/team/app",
        "https://u:p@github.com:443/team/APP.git/",
        "ssh://git@ssh.github.com:443/team/app",
    ):
        assert paths(agent, spelling) == [str(app.path)]
    for spelling in ("group/sub/deep", "git.example/group/sub/deep", "git.example:group/sub/deep.git"):
        assert paths(agent, spelling) == [str(deep.path)]
    assert paths(agent, "gitlab.com/team/app") == paths(agent, "sub/deep") == []
    assert agent.call("find_checkout", repository="app").code == "INVALID_ARGUMENT"


@given(st.sampled_from(["https://", "ssh://", ""]), st.text("ab:/@#?", max_size=6), st.text(max_size=20))
def test_an_identity_never_holds_a_password(scheme, odd, tail):
    assert "secret" not in str(
        parse_remote(f"{scheme}user:{odd}secret{odd}@host.example{'/' if scheme else ':'}a/b{tail}")
    )


@pytest.mark.parametrize(
    ("limit", "cut"), [("MAX_FOLDERS_A_ROOT", "folders"), ("MAX_REPOSITORIES", "repositories"), ("", "depth")]
)
def test_a_scan_skips_links_and_dependencies_and_says_when_it_is_cut(state, tmp_path, monkeypatch, limit, cut):
    for place in ("code/a", "code/b", "code/c", "code/node_modules/d", "code/1/2/3/4/e", "outside"):
        cloned(tmp_path / place)
    (tmp_path / "code/link").symlink_to(tmp_path / "outside")
    cli("root", "add", tmp_path / "code")
    if limit:
        monkeypatch.setattr(discovery, limit, 2)
    [root] = Agent("discovery").call("repository_roots").json["profiles"][0]["roots"]
    assert (root["cut_by"], root["repositories"]) == (cut, {"folders": 0, "repositories": 2, "depth": 3}[cut])


def test_a_boundary_holds_for_discovery(state, tmp_path):
    mine, theirs = cloned(tmp_path / "code/work/app"), cloned(tmp_path / "code/private/app")
    (tmp_path / "code/work/link").symlink_to(theirs.path)
    cli("root", "add", tmp_path / "code")
    cli("role", "add", "work", "--like", "app-control", "--root", tmp_path / "code/work")
    agent = Agent("work")
    assert paths(agent, "team/app") == [str(mine.path)] and agent.call("repository_info", repository=str(mine.path)).ok
    assert agent.call("repository_roots").json["profiles"][0]["roots"] == [
        {"path": str(tmp_path / "code/work"), "repositories": 1, "truncated": False}
    ]
    for tool in ("repository_info", "watch_repository", "app_open", "app_refresh"):
        assert agent.call(tool, repository=str(tmp_path / "code/work/link")).code == "NOT_FOUND"
    assert Agent().call("workspace_open", repository=str(mine.path)).code == "NOT_FOUND"


def test_the_worktrees_most_in_need_come_first(project, tmp_path):
    repo = project()
    for name in ("clean", "dirty", "gone", "conflicted"):
        repo.git("worktree", "add", "-q", tmp_path / name)
    repo.commit({"a.py": "main\n"})
    (tmp_path / "dirty/new").write_text("")
    shutil.rmtree(tmp_path / "gone")
    Repo(tmp_path / "conflicted").commit({"a.py": "side\n"})
    Repo(tmp_path / "conflicted").git("merge", "main", check=False)
    info = Agent("metadata").call("repository_info", repository=repo.name, max_worktrees=3).json
    assert [(each["path"].rpartition("/")[2], each["missing"]) for each in info["worktrees"]] == [
        ("conflicted", False),
        ("gone", True),
        ("dirty", False),
    ]
    assert (info["branch"], info["default_branch"], info["summary"]["total"], info["summary"]["needing_attention"]) == (
        "main",
        "main",
        5,
        3,
    )


def test_a_worktree_that_is_registered_on_its_own_keeps_its_own_switch(project, tmp_path):
    repo, agent = project(), Agent()
    repo.git("worktree", "add", "-q", tmp_path / "side")
    space = agent.open(repo.name, worktree="side")
    cli("repo", "disable", cli("repo", "add", tmp_path / "side")["name"])
    assert (
        space.read_file(path="a.py").refused
        and agent.call("workspace_open", repository=repo.name, worktree="side").refused
    )
    assert agent.call("repository_info", repository=repo.name).json["summary"]["total"] == 1


def test_aliases_pages_and_queries():
    assert parse_remote("git@github.com-work:o/c.git") == parse_wanted("https://www.github.com/o/c/pull/3")
    assert parse_remote("https://host.example/o/c.git?token=ab@secret/tail") is None


def test_recent_means_last_opened(project):
    first, second, agent = project(), project(), Agent()
    for repo in (first, second):
        agent.open(repo.name)
        assert agent.call("repository_list", sort="recent").json["repositories"][0]["name"] == repo.name
