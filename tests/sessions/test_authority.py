import pytest
from django.utils import timezone

from policies.refusal import Refusal
from sessions.models import Session
from tests.support.agents import Agent, Space
from tests.support.checkouts import Repo
from tests.support.servers import cli


def names(agent):
    return [each["name"] for each in agent.call("repository_list").json["repositories"]]


def test_a_workspace_token_is_its_sessions_alone(reading):
    (_, first) = reading()
    (_, second) = reading()
    forged = first.token[:-1] + ("0" if first.token[-1] != "0" else "1")
    for agent, token in (
        (first.agent, second.token),
        (second.agent, first.token),
        (first.agent, forged),
        (first.agent, "é"),
    ):
        assert Space(agent, {"workspace_token": token}).read_file(path="a.py").code == "WORKSPACE_INVALID"


@pytest.mark.parametrize(
    "change",
    [
        lambda repo, session: cli("session", "revoke", session.pk),
        lambda repo, session: cli("session", "role", session.pk, "metadata"),
        lambda repo, session: Session.objects.update(expires_at=timezone.now()),
        lambda repo, session: cli("repo", "disable", repo.name),
        lambda repo, session: cli("repo", "remove", repo.name),
        lambda repo, session: cli("workspace", "revoke", cli("workspace", "list")[0]["id"]),
        lambda repo, session: cli("access", "off"),
    ],
)
def test_the_owners_change_applies_to_the_next_call(reading, change):
    repo, space = reading()
    assert space.read_file(path="a.py").ok
    change(repo, space.agent.session)
    assert space.read_file(path="a.py").refused


def test_access_off_revokes_nothing(reading):
    _, space = reading()
    cli("access", "off")
    cli("access", "on")
    assert space.read_file(path="a.py").ok


def test_permissions_are_the_role_within_the_scopes(project):
    repo = project()
    agent = Agent("metadata", scopes_follow_role=False)
    cli("session", "role", agent.session.pk, "developer")
    assert "content.read" not in agent.call("service_info").json["permissions"]
    assert "scopes" in agent.call("workspace_open", repository=repo.name).text


def test_a_role_held_to_repositories(project):
    one = project()
    two = project()
    cli("role", "add", "narrow", "--like", "code-reader", "--repository", one.name)
    agent = Agent("narrow")
    space = agent.open(one.name)
    hidden = agent.call("workspace_open", repository=two.name)
    assert names(agent) == agent.call("service_info").json["boundary"]["repositories"] == [one.name]
    assert hidden.text.replace(two.name, "nope") == agent.call("workspace_open", repository="nope").text
    cli("role", "set", "narrow", "--repository", two.name)
    assert space.read_file(path="a.py").code == "WORKSPACE_INVALID"
    cli("repo", "remove", two.name)
    project()
    assert names(agent) == []


def test_a_role_held_to_a_folder_resolves_links(project, tmp_path):
    inside, outside = (project(repo=Repo.create(tmp_path / place, {"a": ""})) for place in ("work/in", "work-old/out"))
    (tmp_path / "work/link").symlink_to(outside.path)
    inside.git("worktree", "add", "-q", tmp_path / "far")
    cli("role", "add", "work", "--like", "code-reader", "--root", tmp_path / "work")
    agent = Agent("work")
    assert names(agent) == [inside.name]
    for place in ("work/link", "far"):
        assert agent.call("workspace_open", repository=str(tmp_path / place)).code == "NOT_FOUND"


def test_built_in_roles_and_roles_in_use_stay(state):
    cli("role", "add", "mine", "--like", "metadata")
    agent = Agent("mine")
    for command in (("set", "developer", "--permission", "content.read"), ("remove", "developer"), ("remove", "mine")):
        with pytest.raises(Refusal):
            cli("role", *command)
    cli("session", "revoke", agent.session.pk)
    cli("role", "remove", "mine")
    assert len(cli("role", "list")) == 6
