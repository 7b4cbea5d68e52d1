import socket

import pytest
from django.conf import settings

from tests.support.agents import HEADERS
from tests.support.servers import cli

FOREIGN_HEADERS = [
    {"host": "other.example"},
    {"host": "127.0.0.1"},
    {"origin": "https://other.example"},
    {"origin": "null"},
    {"origin": "http://127.0.0.1:1"},
]


@pytest.mark.parametrize("headers", FOREIGN_HEADERS)
def test_a_foreign_host_or_origin_is_refused_everywhere(server, state, headers):
    link = cli("open", "--print")["url"]
    assert server.agent().post("tools/list", headers=headers).status_code == 403
    for url in (f"{server.origin}/health", f"{server.origin}/.well-known/oauth-authorization-server", link):
        assert server.http.get(url, headers=headers).status_code == 403
        assert server.http.get(url).status_code in (200, 302)
    server.http.cookies.clear()


@pytest.mark.parametrize("name", ["x-forwarded-for", "forwarded", "cf-connecting-ip", "via"])
def test_the_admin_refuses_a_proxied_request(server, state, name):
    assert server.http.get(cli("open", "--print")["url"], headers={name: "x"}).status_code == 403


def test_a_sign_in_link_works_once_and_its_cookie_stays_on_the_secret_path(server, state):
    link = cli("open", "--print")["url"]
    cookies = server.http.get(link).headers.get_list("set-cookie")
    assert cookies
    assert all(f"Path=/{settings.ADMIN_PATH}/" in cookie for cookie in cookies)
    server.http.cookies.clear()
    assert server.http.get(link).status_code == 403


def test_the_admin_is_not_on_the_agent_listener_and_its_path_is_not_revealed(server, state):
    path = cli("open", "--print")["url"].removeprefix(server.admin_origin)
    for url in (path, f"/oauth/..{path}", f"/oauth/%2e%2e{path}", f"/{settings.ADMIN_PATH}/static/repomcp/admin.css"):
        for headers in ({}, {"daphne-root-path": "/oauth"}):
            assert server.http.get(server.origin + url, headers=headers).status_code == 404
    for url in ("/", "/admin/", "/mcp"):
        response = server.http.get(server.admin_origin + url)
        assert response.status_code == 404
        assert settings.ADMIN_PATH not in response.text + str(response.headers)


def test_a_large_body_is_refused_before_it_is_sent(server):
    for port in (server.runtime.port, server.runtime.admin_port):
        with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
            connection.sendall(
                f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Length: 2097153\r\n\r\n".encode()
            )
            assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_large_body_of_unknown_length_is_refused(server, state):
    agent = server.agent()
    assert agent.http.post(server.url, content=(b" " * 65536 for _ in range(100))).status_code == 413
    assert agent.call("service_info", **{"x" * 2_000_000: 1}).code == "INVALID_ARGUMENT"


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
@pytest.mark.parametrize("accept", [HEADERS["accept"], "application/json"])
def test_each_older_revision_is_served(server, state, revision, accept):
    agent = server.agent()
    agent.http.headers.update({"accept": accept, "mcp-protocol-version": revision})
    initialized = agent.request(
        "initialize", {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    )
    assert initialized["protocolVersion"] == revision
    assert "workspace_open" in initialized["instructions"]
    assert agent.call("service_info").json["role"] == "code-reader"


def test_access_off_refuses_every_agent_and_is_recorded(server, state):
    agent = server.agent()
    cli("access", "off")
    try:
        assert agent.post("tools/list").status_code == 403
    finally:
        cli("access", "on")
    assert agent.post("tools/list").status_code == 200
    assert cli("audit", "list", "--session", agent.session.pk)[0]["detail"] == "access is off"
