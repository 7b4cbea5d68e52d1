import json
import queue
from contextlib import ExitStack

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from mcpapi.catalog import TOOLS
from sessions.models import Watch
from tests.support.events import next_of, socket_for
from tests.support.forge import HOSTS, forge_stand_in
from tests.support.sdk import connected, in_background
from tests.support.servers import BROKERS, cli, serving_with

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def forge(tmp_path_factory):
    with forge_stand_in(tmp_path_factory.mktemp("forge")) as stand_in:
        yield stand_in


@pytest.fixture(scope="module", params=BROKERS)
def server(module_state, forge, request):
    with serving_with(request.param, **forge.environment) as started:
        yield started


def test_a_ci_change_reaches_both_kinds_of_subscriber_until_revoked(server, forge, project):
    forge.reset()
    repo = project()
    agent = server.agent("forge-status")
    pull_request = forge.open(jobs=[("unit", "running")])
    notifications = queue.Queue()
    repo.git("remote", "add", "origin", f"https://{HOSTS['github']}/team/app")
    watched = agent.call("watch_repository", repository=repo.name, interval_s=5).json
    uri = watched["resource_uri"]
    assert watched["snapshot"]["ci"]["state"] == "running"
    assert not Watch.objects.get(session=agent.session).watched_until

    async def subscribe():
        async with (
            connected(server.url, "2026-07-28", token=agent.token) as client,
            client.listen(resource_subscriptions=[uri]) as events,
        ):
            notifications.put("listening")
            async for event in events:
                notifications.put(event.uri)

    listening = in_background(subscribe())
    with socket_for(server, agent) as socket:
        socket.send(json.dumps({"type": "subscribe", "repository": repo.name, "interval_s": 5}))
        assert next_of(socket, kind="snapshot")["sequence"] == 1
        assert notifications.get(timeout=60) == "listening"
        lookups_before = forge.lookups
        pull_request["jobs"] = [("unit", "failed")]
        assert next_of(socket, kind="ci.status")["snapshot"]["ci"]["state"] == "terminal_failure"
        assert notifications.get(timeout=60) == uri
        assert forge.lookups == lookups_before + 1
        pull_request["jobs"] = [("unit", "success")]
        [read] = agent.request("resources/read", {"uri": uri})["contents"]
        assert json.loads(read["text"])["ci"]["state"] == "success"
        assert "error" in server.agent("forge-status").post("resources/read", {"uri": uri}).json()
        cli("session", "revoke", agent.session.pk)
        with pytest.raises(ConnectionClosed):
            next_of(socket, type="never")
    listening.result(60)


def test_a_removed_checkout_leaves_the_socket_open(server, project):
    repo = project()
    with socket_for(server, server.agent("forge-status")) as socket:
        socket.send(json.dumps({"type": "subscribe", "repository": repo.name}))
        next_of(socket, kind="snapshot")
        (repo / ".git").rename(repo / "was-git")
        assert next_of(socket, type="error")["repository"] == repo.name
        socket.send('{"type": "ping"}')
        assert next_of(socket, type="pong")


def test_sockets_are_authorized_and_bounded(server, state):
    agent = server.agent("forge-status")
    with ExitStack() as stack:
        for refused_agent, options in (
            (server.agent("metadata"), {}),
            (server.agent(token="wrong"), {}),
            (agent, {"origin": "https://other.example"}),
        ):
            with pytest.raises(InvalidStatus):
                stack.enter_context(socket_for(server, refused_agent, **options))
        sockets = [stack.enter_context(socket_for(server, agent)) for _ in range(16)]
        with pytest.raises(InvalidStatus):
            stack.enter_context(socket_for(server, agent))
        for message, reply_type in (
            ("[", "error"),
            ('{"type": "subscribe", "repository": "nope"}', "error"),
            ('{"type": "ping"}', "pong"),
        ):
            sockets[0].send(message)
            assert next_of(sockets[0], type=reply_type)
        sockets[0].send("x" * 70_000)
        with pytest.raises(ConnectionClosed):
            next_of(sockets[0], type="never")


def test_without_content_read_no_marker_comes_out(server, forge, project, tmp_path):
    forge.reset()
    repo = project({"MARKER.py": "MARKER\n"})
    agent = server.agent("app-control")
    repo.commit(
        {"MARKER.py": "MARKER 2\n"}, "MARKER", GIT_AUTHOR_EMAIL="MARKER@example.invalid", GIT_AUTHOR_NAME="MARKER"
    )
    repo.write({"MARKER.py": "dirty", "MARKER.new": ""})
    repo.git("remote", "add", "origin", f"https://user:{'MARKER'}@{HOSTS['gitlab']}/team/app.git?token=MARKER")
    repo.git("remote", "add", "odd", f"https://user:MAR/{'MARKER'}@other.example/team/app")
    cli("root", "add", tmp_path)
    replies = call_every_tool(agent, repo)
    # Git's error about a broken configuration could quote it.
    (repo / ".git/config").write_text("[MARKER")
    replies += call_every_tool(agent, repo)
    (repo / ".git/config").write_text("")
    assert '"provider_available":true' in replies
    assert '"untracked":1' in replies
    assert "MARKER" not in replies


def call_every_tool(agent, repo):
    """Calls each tool with each way of naming the repository, lists the resources, and returns all replies as text."""
    replies = []
    for name, tool in TOOLS.items():
        for target in (repo.name, str(repo.path), "team/app"):
            arguments = {"repository": target} if "repository" in tool.schema["properties"] else {}
            replies.append(agent.call(name, **arguments).text)
    replies.append(str(agent.request("resources/list")))
    return "\n".join(replies)
