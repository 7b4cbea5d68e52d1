"""How live updates end when something fails."""

import json
import queue
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import pytest
from django.db import connection
from mcp.shared.exceptions import MCPError
from oauth2_provider.models import AccessToken
from websockets.exceptions import ConnectionClosed, InvalidStatus

from mcpapi.calls.request import REQUEST_SCOPE_KEY
from mcpapi.events import socket as status_socket
from policies.models import AuditEvent
from policies.rules.permissions import Permission
from repos.models import CheckoutStatus
from sessions.models import Watch
from tests.support.events import next_of, socket_for
from tests.support.programs import eventually
from tests.support.sdk import connected, in_background
from tests.support.servers import cli, serving_with

INTERNAL_ERROR = 1011
TRY_AGAIN_LATER = 1013
FORBIDDEN = 4403


@pytest.fixture(scope="module")
def server(module_state):
    with serving_with("embedded") as running:
        running.expects_errors = True
        yield running


@pytest.fixture
def agent(server, state):
    return server.agent("forge-status")


@contextmanager
def missing_table(model):
    """Makes every query of the model's table fail with a database error, in the server too."""
    table = model._meta.db_table
    with connection.cursor() as cursor:
        cursor.execute(f"ALTER TABLE {table} RENAME TO hidden_table")
        try:
            yield
        finally:
            cursor.execute(f"ALTER TABLE hidden_table RENAME TO {table}")


def subscribe(socket, repo):
    socket.send(json.dumps({"type": "subscribe", "repository": repo.name}))


def ending_of(socket):
    """Reads until the server closes. Returns the codes of the errors that it sent, and the close code."""
    error_codes = []
    try:
        while True:
            error_codes.append(next_of(socket, type="error")["code"])
    except ConnectionClosed as closed:
        return error_codes, closed.rcvd.code


def all_slots_are_free(server, agent):
    with suppress(InvalidStatus), ExitStack() as stack:
        for _ in range(status_socket.LIMITS["connections"]):
            stack.enter_context(socket_for(server, agent))
        return True


def test_a_database_error_in_a_subscription_request_frees_the_slot(server, agent, project):
    repo = project()
    with socket_for(server, agent) as socket, missing_table(AuditEvent):
        subscribe(socket, repo)
        ending = ending_of(socket)
    eventually(lambda: all_slots_are_free(server, agent), 10)
    assert ending == (["UNAVAILABLE"], TRY_AGAIN_LATER)


def test_a_database_error_while_following_is_not_a_refusal(server, agent, project):
    with socket_for(server, agent) as socket:
        subscribe(socket, project())
        next_of(socket, kind="snapshot")
        with missing_table(Watch):
            assert ending_of(socket) == (["UNAVAILABLE"], TRY_AGAIN_LATER)
    eventually(lambda: all_slots_are_free(server, agent), 10)


def test_a_database_error_during_the_handshake_is_not_a_refusal(server, agent):
    with missing_table(AccessToken), socket_for(server, agent) as socket:
        assert ending_of(socket) == (["UNAVAILABLE"], TRY_AGAIN_LATER)


def test_a_bug_while_following_is_not_a_refusal(server, agent, project):
    repo = project()
    with socket_for(server, agent) as socket:
        subscribe(socket, repo)
        next_of(socket, kind="snapshot")
        CheckoutStatus.objects.filter(root=str(repo.path)).update(forge={"reviews": None})
        assert ending_of(socket) == (["INTERNAL"], INTERNAL_ERROR)
    eventually(lambda: all_slots_are_free(server, agent), 10)


def test_a_revocation_closes_as_forbidden(server, agent):
    with socket_for(server, agent) as socket:
        cli("session", "revoke", agent.session.pk)
        assert ending_of(socket) == (["FORBIDDEN"], FORBIDDEN)


@pytest.mark.parametrize("failing_message", ["websocket.accept", "websocket.send"])
def test_a_failure_while_connecting_frees_the_slot(failing_message):
    request = SimpleNamespace(caller=SimpleNamespace(permissions={Permission.STATUS_SUBSCRIBE}), credential=None)
    scope = {"type": "websocket", "subprotocols": [status_socket.SUBPROTOCOL], REQUEST_SCOPE_KEY: request}
    attempted = []

    async def receive():
        return {"type": "websocket.connect"}

    async def send(message):
        attempted.append(message["type"])
        if message["type"] == failing_message:
            raise OSError("The client has gone.")

    with suppress(OSError):
        in_background(status_socket.StatusSocket.as_asgi()(scope, receive, send)).result(60)
    assert failing_message in attempted
    assert not status_socket.StatusSocket.open_sockets


async def listen(server, agent, uri, started):
    """Follows a resource until its stream ends. Returns the message of the error that ended it, if any."""
    async with connected(server.url, "2026-07-28", token=agent.token) as client:
        try:
            async with client.listen(resource_subscriptions=[uri]) as events:
                started.put(True)
                async for _ in events:
                    pass
        except Exception as error:
            cause = error if isinstance(error, MCPError) else error.__cause__
            return cause.message


def test_a_database_error_ends_a_listen_stream_with_an_error(server, agent, project):
    uri = agent.call("watch_repository", repository=project().name).json["resource_uri"]
    started = queue.Queue()
    running = in_background(listen(server, agent, uri, started))
    started.get(timeout=60)
    with missing_table(Watch):
        messages = [running.result(60), in_background(listen(server, agent, uri, started)).result(60)]
    assert [str(message).partition(":")[0] for message in messages] == ["UNAVAILABLE", "UNAVAILABLE"]
