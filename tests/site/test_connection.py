"""The built-in client's sign-in, which the stdio bridge and the doctor use."""

import json
import socket
from urllib.parse import urlencode

import pytest

from policies.refusal import Code, Refusal
from repomcp_site.client.connection import Connection, Pending
from tests.support.servers import cli, serving


@pytest.fixture
def credentials_path(tmp_path):
    return tmp_path / "credentials.json"


def connect(server, credentials_path):
    """Returns a new connection, as each start of the bridge makes."""
    return Connection(lambda: server.origin, "Desktop", credentials_path)


def pending_code(connection):
    with pytest.raises(Pending) as raised:
        connection.request("tools/list", {})
    return raised.value.approval_code


def approve(connection):
    """Approves the connection's request, and returns the new session's id."""
    return cli("approval", "approve", pending_code(connection))["id"]


def can_list_tools(connection):
    return bool(connection.request("tools/list", {})["result"]["tools"])


def test_a_request_and_then_a_sign_in_last_from_run_to_run(server, credentials_path):
    code = pending_code(connect(server, credentials_path))
    assert pending_code(connect(server, credentials_path)) == code
    assert cli("approval", "approve", code, "--role", "developer")["role"] == "developer"
    assert can_list_tools(connect(server, credentials_path))
    assert can_list_tools(connect(server, credentials_path))
    assert json.loads(credentials_path.read_text()).keys() == {"client_id", "refresh_token"}
    assert credentials_path.stat().st_mode & 0o077 == 0


def test_a_denial_is_reported_and_the_next_call_asks_again(server, credentials_path):
    connection = connect(server, credentials_path)
    code = pending_code(connection)
    cli("approval", "deny", code)
    with pytest.raises(Refusal, match="FORBIDDEN: The owner denied"):
        connection.sign_in()
    assert pending_code(connection) != code


def test_a_revoked_client_asks_again(server, credentials_path):
    connection = connect(server, credentials_path)
    session_id = approve(connection)
    assert can_list_tools(connection)
    cli("session", "revoke", session_id)
    assert approve(connection) != session_id
    assert can_list_tools(connection)


@pytest.mark.slow
def test_access_off_refuses_calls_and_keeps_the_sign_in(state, tmp_path):
    with serving() as server:
        # Django logs the token endpoint's 503 as an error.
        server.expects_errors = True
        signed_in = connect(server, tmp_path / "approved.json")
        approve(signed_in)
        assert can_list_tools(signed_in)
        restarted = connect(server, tmp_path / "approved.json")
        newcomer = connect(server, tmp_path / "newcomer.json")

        cli("access", "off")
        for connection in (signed_in, restarted, newcomer):
            with pytest.raises(Refusal, match=r"FORBIDDEN: .*access off"):
                connection.request("tools/list", {})

        cli("access", "on")
        assert can_list_tools(signed_in)
        assert can_list_tools(restarted)


def test_a_request_in_the_format_of_0_1_0_can_be_finished(server, credentials_path):
    redirect_uri = "http://127.0.0.1/callback"
    client = server.http.post(f"{server.origin}/oauth/register", json={"redirect_uris": [redirect_uri]}).json()
    # The verifier and the challenge are the example in RFC 7636.
    verifier = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
    query = {
        "response_type": "code",
        "client_id": client["client_id"],
        "redirect_uri": redirect_uri,
        "code_challenge": "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM",
        "code_challenge_method": "S256",
    }
    stored = {"client_id": client["client_id"], "verifier": verifier, "query": urlencode(query), "cookie": ""}
    credentials_path.write_text(json.dumps(stored))
    connection = connect(server, credentials_path)
    approve(connection)
    assert can_list_tools(connection)
    assert json.loads(credentials_path.read_text())["client_id"] == client["client_id"]


@pytest.mark.parametrize("content", [b"", b"[1]", b'{"refresh_token": 1}', b"\xff"])
def test_a_damaged_file_starts_a_new_sign_in(server, credentials_path, content):
    credentials_path.write_bytes(content)
    assert pending_code(connect(server, credentials_path))


@pytest.mark.slow
def test_a_sign_in_and_a_waiting_request_survive_a_change_of_port(state, tmp_path):
    with serving() as first:
        approved = connect(first, tmp_path / "approved.json")
        approve(approved)
        approved.sign_in()
        code = pending_code(connect(first, tmp_path / "waiting.json"))

    for connection in (approved, connect(first, tmp_path / "approved.json")):
        with pytest.raises(Refusal) as raised:
            connection.request("tools/list", {})
        assert raised.value.code == Code.UNAVAILABLE

    # Holding the old port makes sure that the second server gets another.
    with socket.create_server(("127.0.0.1", first.runtime.port)), serving() as second:
        assert can_list_tools(connect(second, tmp_path / "approved.json"))
        waiting = connect(second, tmp_path / "waiting.json")
        assert pending_code(waiting) == code
        cli("approval", "approve", code)
        assert can_list_tools(waiting)
