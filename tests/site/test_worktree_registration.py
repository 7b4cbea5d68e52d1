"""Registering another worktree of a registered repository reveals nothing, unless the owner gives a policy."""

import pytest

from repomcp_site.cli.repositories import register_paths
from repos.models import Repository
from tests.support.agents import Agent
from tests.support.checkouts import Repo, registered
from tests.support.servers import cli

HIDING = {"read": {"include": ["**"], "exclude": ["private/**"]}}
ROUTES = {
    "admin": lambda owner, path: owner.click(owner.button("repositories/", "Register"), path=path, policy=""),
    "discovery": lambda owner, path: owner.do("repo-register", path=path),
    "repo add": lambda owner, path: cli("repo", "add", path),
    "up": lambda owner, path: register_paths([str(path)]),
}


@pytest.fixture
def checkouts(state, tmp_path):
    """A main checkout and its linked worktree, neither of them registered."""
    main = Repo.create(tmp_path / "code/main", {"a.py": "", "private/plan.md": "marker\n"})
    linked = Repo(main.path.parent / "linked")
    main.git("worktree", "add", "-q", linked.path)
    return main, linked


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("order", [1, -1], ids=["main first", "linked first"])
def test_the_new_worktree_hides_what_the_first_one_does(owner, checkouts, route, order):
    first, second = checkouts[::order]
    registered(first, HIDING)
    ROUTES[route](owner, second.path)
    space = Agent().open(second.path.name)
    assert space.read_file(path="a.py").ok
    assert space.read_file(path="private/plan.md").refused


def test_the_owner_is_told_and_a_named_role_gains_nothing(checkouts, capsys):
    main, linked = checkouts
    registered(main, HIDING)
    cli("role", "add", "mine", "--like", "code-reader", "--repository", "main")
    register_paths([str(linked.path)])
    assert "another worktree of main, with a copy of that repository's policy" in capsys.readouterr().err
    assert Agent("mine").call("workspace_open", repository="linked").code == "NOT_FOUND"


def test_a_worktree_of_a_disabled_repository_starts_disabled(checkouts):
    main, linked = checkouts
    cli("repo", "disable", registered(main).name)
    assert not cli("repo", "add", linked.path)["enabled"]


def test_a_policy_that_the_owner_gives_is_used(owner, checkouts):
    main, linked = checkouts
    registered(main, HIDING)
    assert cli("repo", "add", linked.path, "--policy", "read-only")["policy"] == "read-only"
    query = f"repository={Repository.objects.get(name='linked').pk}"
    assert "it comes under that repository's policy" in owner.do("repo-remove", query)
    assert "hides may be readable there" in owner.do("repo-add", path=linked.path, policy="coding")


@pytest.mark.parametrize("which", [0, 1], ids=["main", "linked"])
def test_discovery_does_not_offer_it(owner, checkouts, which):
    cli("root", "add", checkouts[0].path.parent)
    assert owner.get("discovery/").text.count("do/repo-register/") == 2
    registered(checkouts[which], HIDING)
    page = owner.get("discovery/").text
    assert "do/repo-register/" not in page
    assert "served as a worktree of" in page
