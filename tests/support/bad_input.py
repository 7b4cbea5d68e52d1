"""Sends seeded bad input to a running server: tool calls, and malformed JSON-RPC, OAuth and WebSocket messages."""

import json
from collections import Counter
from contextlib import ExitStack
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

from websockets.exceptions import ConnectionClosed

from mcpapi.catalog import TOOLS
from policies.audit import CLI
from repos.checkout import registry
from tests.support.agents import HEADERS
from tests.support.bad_arguments import ArgumentGenerator
from tests.support.bad_values import Fuzzer
from tests.support.events import socket_for
from tests.support.oauth import OAuthClient

_TIMEOUT_S = 55
_MAX_WEBSOCKET_MESSAGE_BYTES = 64 * 1024
# Twisted closes the connection when the request line and headers are longer than about this.
_MAX_HEADER_BYTES = 16_000

_METHODS = [
    "initialize",
    "ping",
    "server/discover",
    "tools/list",
    "tools/call",
    "resources/list",
    "resources/read",
    "resources/templates/list",
    "prompts/list",
    "prompts/get",
    "subscriptions/listen",
    "notifications/initialized",
    "notifications/cancelled",
    "completion/complete",
]
_OAUTH_FIELDS = [
    "response_type",
    "client_id",
    "redirect_uri",
    "state",
    "scope",
    "code_challenge",
    "code_challenge_method",
    "resource",
    "grant_type",
    "code",
    "code_verifier",
    "refresh_token",
    "client_secret",
    "token",
    "token_type_hint",
    "nonce",
    "claims",
    "prompt",
    "response_mode",
]
# In this revision of MCP, every request describes its client in `_meta`.
_STATELESS_REVISION = "2026-07-28"
_STATELESS_META = {
    "io.modelcontextprotocol/protocolVersion": _STATELESS_REVISION,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "x", "version": "1"},
}


class BadInput:
    """Sends random input, and fails on a 500, an internal error or a hang.

    `outcomes` counts the answers by (tool, code), (URL path, status) or ("websocket", message type).
    """

    def __init__(self, server, repo, seed, mode="code"):
        self.outcomes = Counter()
        self._server = server
        self._repo = repo
        self._fuzzer = Fuzzer(seed)
        self._http = HTTPConnection(urlsplit(server.url).netloc, timeout=_TIMEOUT_S)
        self._oauth_client = OAuthClient(server.origin)
        self._oauth_client.sign_in()
        self._agent = server.agent("developer")
        self._arguments = ArgumentGenerator(self._agent, repo, self._fuzzer, mode)
        self._socket = None
        self._socket_cleanup = ExitStack()

    def send(self, count):
        """Sends this many inputs, of which six in ten are tool calls."""
        senders = [self._send_tool_call] * 6 + [self._send_json_rpc] * 2 + [self._send_oauth, self._send_websocket]
        try:
            for _ in range(count):
                self._fuzzer.choice(senders)()
        finally:
            self._close_socket()

    def remove_repository(self):
        registry.remove(repository=self._repo.record, actor=CLI)

    def _send_tool_call(self):
        tool = self._fuzzer.choice(list(TOOLS.values()))
        params = {"name": tool.name, "arguments": self._arguments.arguments_for(tool)}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        code, text = _code_and_text(json.loads(self._request("POST", "/mcp", body, self._mcp_headers())))
        self.outcomes[tool.name, code] += 1
        is_internal_error = code == "INTERNAL" or "Traceback" in text or "not be recorded" in text
        assert not is_internal_error, (body[:2000], text)
        self._arguments.observe(code, text)

    def _send_json_rpc(self):
        fuzzer = self._fuzzer
        is_stateless = fuzzer.chance(0.5)
        method = fuzzer.choice(_METHODS)
        name = fuzzer.choice(["grep", "review_branch", fuzzer.odd_value()])
        params = {
            "name": name,
            "uri": fuzzer.odd_value(),
            "arguments": fuzzer.choice([{}, {"repository": fuzzer.odd_value()}, fuzzer.odd_value()]),
        }
        headers = self._mcp_headers()
        if is_stateless:
            params["_meta"] = _STATELESS_META
            headers |= {"mcp-protocol-version": _STATELESS_REVISION, "mcp-method": method, "mcp-name": _as_header(name)}
        if method == "subscriptions/listen":
            params["notifications"] = {"resourceSubscriptions": [fuzzer.odd_value()]}
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": fuzzer.corrupt_object(params)}
        message = fuzzer.corrupt_object(request)
        if fuzzer.chance(0.2):
            odd_header = _as_header(fuzzer.odd_value())
            headers[fuzzer.choice([*headers, "mcp-session-id", "last-event-id", "origin"])] = odd_header
        self._request("POST", "/mcp", fuzzer.corrupt_bytes(json.dumps(message)), headers)

    def _send_oauth(self):
        fuzzer = self._fuzzer
        query = self._oauth_query()
        headers = self._oauth_headers()
        route = fuzzer.choice(["authorize", "authorize", "token", "token", "revoke", "register"])
        if route == "authorize":
            self._request("GET", f"/oauth/authorize?{query}", None, {"cookie": _as_header(fuzzer.odd_value())})
        elif route == "register":
            self._request("POST", "/oauth/register", self._registration_body(), headers)
        else:
            self._request("POST", f"/oauth/{route}", fuzzer.corrupt_bytes(query), headers)

    def _oauth_query(self):
        """Returns a query string with the fields of every OAuth route, a few of which are odd."""
        fuzzer = self._fuzzer
        valid_query = urlsplit(self._oauth_client.authorization_url()).query
        fields = dict(pair.split("=") for pair in valid_query.split("&"))
        fields |= {"grant_type": fuzzer.choice(["authorization_code", "refresh_token"]), "code": "x", "token": "x"}
        fields["refresh_token"] = fuzzer.choice(["x", self._oauth_client.tokens["refresh_token"]])
        for name in fuzzer.sample(_OAUTH_FIELDS, fuzzer.choice([1, 1, 2, 5])):
            if fuzzer.chance(0.9):
                fields[name] = quote(str(fuzzer.odd_value())[:3000], errors="surrogatepass")
            else:
                fields[name] = "%ff%"
        suffix = fuzzer.choice(["", "", "&state=2", "&&=", "&client_id=x"])
        return "&".join(f"{name}={value}" for name, value in fields.items()) + suffix

    def _oauth_headers(self):
        content_types = ["application/x-www-form-urlencoded"] * 5 + ["multipart/form-data; boundary=", "x"]
        headers = {"content-type": self._fuzzer.choice(content_types)}
        if self._fuzzer.chance(1 / 3):
            headers["authorization"] = self._fuzzer.choice(["Basic ", "Basic /w==", "Basic YQA6Yg==", "Bearer"])
        return headers

    def _registration_body(self):
        fuzzer = self._fuzzer
        redirect_uri = fuzzer.choice(["https://a.example/", "http://[", "https://a:99999/", "cursor://"])
        redirect_uri += fuzzer.choice(["", str(fuzzer.odd_value())])
        body = {
            "redirect_uris": [redirect_uri],
            "client_name": fuzzer.odd_value(),
            "grant_types": ["authorization_code"],
        }
        return fuzzer.corrupt_bytes(json.dumps(fuzzer.corrupt_object(body)))

    def _send_websocket(self):
        fuzzer = self._fuzzer
        if self._socket is None:
            self._socket = self._socket_cleanup.enter_context(socket_for(self._server, self._agent))
        message_type = fuzzer.choice(["subscribe", "unsubscribe", "ping"])
        message = fuzzer.corrupt_object({"type": message_type, "repository": self._repo.name, "interval_s": 300})
        data = fuzzer.corrupt_bytes(json.dumps(message))
        as_binary_frame = fuzzer.chance(0.1)
        try:
            self._socket.send(data if as_binary_frame else data.decode(errors="replace"))
            self.outcomes["websocket", self._next_reply_type()] += 1
        except ConnectionClosed:
            assert len(data) > _MAX_WEBSOCKET_MESSAGE_BYTES, data
            self._close_socket()

    def _next_reply_type(self):
        while True:
            message_type = json.loads(self._socket.recv(_TIMEOUT_S))["type"]
            if message_type not in ("hello", "event"):
                return message_type

    def _close_socket(self):
        self._socket_cleanup.close()
        self._socket = None

    def _mcp_headers(self):
        return {**HEADERS, "content-type": "application/json", "authorization": f"Bearer {self._agent.token}"}

    def _request(self, method, url, body, headers):
        """Returns the response's body, and fails on a server error."""
        description = (url[:2000], headers, (body or "")[:2000])
        self._http.request(method, url, body, headers)
        try:
            response = self._http.getresponse()
        except ConnectionError:
            assert len(url) + len(str(headers)) > _MAX_HEADER_BYTES, description
            self._http.close()
            return b""
        if "event-stream" in response.getheader("content-type", ""):
            # The request happened to be a valid subscription, whose response never ends.
            content = response.read1()
            self._http.close()
        else:
            content = response.read()
        self.outcomes[urlsplit(url).path, response.status] += 1
        is_internal_error = response.status >= 500 or b"Traceback" in content or b'"code":-32603' in content
        assert not is_internal_error, (*description, content[:500])
        return content


def _code_and_text(response):
    """Returns a tool call's code and text. The code is a refusal's, "ok", or "PROTOCOL" for a JSON-RPC error."""
    if "result" not in response:
        return "PROTOCOL", ""
    text = response["result"]["content"][0]["text"]
    if not response["result"].get("isError"):
        return "ok", text
    code, _, _ = text.partition(":")
    return code, text


def _as_header(value):
    """Returns the value as text that an HTTP client agrees to send in a header."""
    return "".join(char for char in str(value)[:500] if " " <= char <= "\xff" and char != "\x7f").strip()
