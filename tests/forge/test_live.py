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
    repo, agent, request, heard = (
        project(),
        server.agent("forge-status"),
        forge.open(jobs=[("unit", "running")]),
        queue.Queue(),
    )
    repo.git("remote", "add", "origin", f"https://{HOSTS['github']}/team/app")
    watched = agent.call("watch_repository", repository=repo.name, interval_s=5).json
    assert (
        watched["snapshot"]["ci"]["state"] == "running" and not Watch.objects.get(session=agent.session).watched_until
    )

    async def subscribe():
        async with (
            connected(server.url, "2026-07-28", token=agent.token) as client,
            client.listen(resource_subscriptions=[watched["resource_uri"]]) as events,
        ):
            heard.put("listening")
            async for event in events:
                heard.put(event.uri)

    listening = in_background(subscribe())
    with socket_for(server, agent) as socket:
        socket.send(json.dumps({"type": "subscribe", "repository": repo.name, "interval_s": 5}))
        assert next_of(socket, kind="snapshot")["sequence"] == 1 and heard.get(timeout=60) == "listening"
        request["jobs"], lookups = [("unit", "failed")], forge.lookups
        assert next_of(socket, kind="ci.status")["snapshot"]["ci"]["state"] == "terminal_failure"
        assert heard.get(timeout=60) == watched["resource_uri"] and forge.lookups == lookups + 1
        request["jobs"] = [("unit", "success")]
        [read] = agent.request("resources/read", {"uri": watched["resource_uri"]})["contents"]
        assert json.loads(read["text"])["ci"]["state"] == "success"
        assert "error" in server.agent("forge-status").post("resources/read", {"uri": watched["resource_uri"]}).json()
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
        for who, options in (
            (server.agent("metadata"), {}),
            (server.agent(token="wrong"), {}),
            (agent, {"origin": "https://other.example"}),
        ):
            with pytest.raises(InvalidStatus):
                stack.enter_context(socket_for(server, who, **options))
        sockets = [stack.enter_context(socket_for(server, agent)) for _ in range(16)]
        with pytest.raises(InvalidStatus):
            stack.enter_context(socket_for(server, agent))
        for message, answer in (
            ("[", "error"),
            ('{"type": "subscribe", "repository": "nope"}', "error"),
            ('{"type": "ping"}', "pong"),
        ):
            sockets[0].send(message)
            assert next_of(sockets[0], type=answer)
        sockets[0].send("x" * 70_000)
        with pytest.raises(ConnectionClosed):
            next_of(sockets[0], type="never")


def test_without_content_read_no_marker_comes_out(server, forge, project, tmp_path):
    forge.reset()
    repo, agent = project({"MARKER.py": "MARKER\n"}), server.agent("app-control")
    repo.commit(
        {"MARKER.py": "MARKER 2\n"}, "MARKER", GIT_AUTHOR_EMAIL="MARKER@example.invalid", GIT_AUTHOR_NAME="MARKER"
    )
    repo.write({"MARKER.py": "dirty", "MARKER.new": ""})
    repo.git("remote", "add", "origin", f"https://user:{'MARKER'}@{HOSTS['gitlab']}/team/app.git?token=MARKER")
    repo.git("remote", "add", "odd", f"https://user:MAR/{'MARKER'}@other.example/team/app")
    cli("root", "add", tmp_path)
    seen = []
    for broken in (False, True):
        for name, tool in TOOLS.items():
            for target in (repo.name, str(repo.path), "team/app"):
                seen.append(
                    agent.call(name, **dict.fromkeys({"repository"} & set(tool.schema["properties"]), target)).text
                )
        seen.append(agent.request("resources/list"))
        (repo / ".git/config").write_text("[MARKER" * (not broken))
    assert '"provider_available":true' in str(seen) and '"untracked":1' in str(seen) and "MARKER" not in str(seen)
