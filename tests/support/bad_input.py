"""Seeded bad input for a running server: tool arguments made from each schema, and malformed protocol messages."""

import json
import os
import random
from collections import Counter
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

from websockets.exceptions import ConnectionClosed

from mcpapi.catalog import TOOLS
from policies.audit import CLI
from repos.checkout import registry
from tests.support.agents import HEADERS
from tests.support.events import socket_for
from tests.support.oauth import OAuthClient

FILES = {"a.py": "def one():\n    return 1\n", "src/b.js": "const two = 2;\n" * 300, "é x.txt": "one\r\n", ".env": "x"}
PATIENCE_S = 55

ODD_TEXTS = [
    *(
        "",
        " ",
        ".",
        "..",
        "/",
        "../x",
        "a.py/",
        "a.py/x",
        "src",
        "~",
        "-",
        "--help",
        "\0",
        "a\0b",
        "\n",
        "a\nb",
        "\x1b[2J",
    ),
    *(
        "\ud800",
        "\uffff",
        "\u202e",
        "é",
        "e\u0301",
        "İß",
        "😀",
        "%",
        "%s%n",
        "{0}",
        "{{x}}",
        "'",
        '"',
        "\\",
        "$(x)",
        "`x`",
    ),
    *(
        "*",
        "**",
        "!",
        "[",
        "[z-a]",
        "{a,{b,",
        "{a,b}" * 30,
        "(",
        "(a+)+$",
        "a{1000}{1000}",
        "(?<=a)",
        "\\C",
        "\\p{",
        "|",
    ),
    *(
        "HEAD",
        "HEAD~9",
        "HEAD:a.py",
        "@{",
        "main..HEAD",
        "^",
        "a.py:0-0",
        "a.py:9-1",
        "a.py:" + "9" * 5000,
        ":",
        "#char=9",
    ),
    *(
        "0",
        "-1",
        "1e999",
        "NaN",
        "null",
        "[]",
        "[[",
        '{"a":',
        "[" * 5000,
        "x" * 300,
        "x/" * 2000,
        "é" * 5000,
        "9" * 5000,
    ),
]
ODD_VALUES = [
    None,
    True,
    False,
    0,
    -1,
    1,
    2**31,
    2**63,
    -(2**70),
    0.5,
    1e308,
    [],
    {},
    [None],
    [[]],
    {"": {}},
    ["a.py"] * 60,
]
METHODS = """initialize ping server/discover tools/list tools/call resources/list resources/read resources/templates/list
prompts/list prompts/get subscriptions/listen notifications/initialized notifications/cancelled completion/complete""".split()  # noqa: SIM905
OAUTH_FIELDS = """response_type client_id redirect_uri state scope code_challenge code_challenge_method resource grant_type code
code_verifier refresh_token client_secret token token_type_hint nonce claims prompt response_mode""".split()  # noqa: SIM905


class BadInput:
    """Each method sends one input, and fails on a 500, an internal error or a hang. `seen` counts the answers."""

    def __init__(self, server, repo, seed):
        self._server, self._repo, self._random, self.seen = server, repo, random.Random(seed), Counter()
        self._http, self._client = (
            HTTPConnection(urlsplit(server.url).netloc, timeout=PATIENCE_S),
            OAuthClient(server.origin),
        )
        self._agent, self._space, self._socket, self._known = server.agent("developer"), None, None, {}
        self._client.sign_in()

    def send(self, count):
        kinds = [self.tool_call] * 6 + [self.json_rpc] * 2 + [self.oauth, self.websocket]
        with ExitStack() as self._sockets:
            self._socket = None
            for _ in range(count):
                self._random.choice(kinds)()

    def leave(self):
        registry.remove(repository=self._repo.record, actor=CLI)

    def tool_call(self):
        tool = self._random.choice(list(TOOLS.values()))
        arguments = self._fitting(tool.schema, "")
        if isinstance(arguments, dict) and "wait_s" in tool.schema["properties"]:
            arguments["wait_s"] = 0
        body = {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": tool.name, "arguments": arguments},
        }
        answer = json.loads(self._post("/mcp", json.dumps(body), self._mcp_headers()))
        text = answer["result"]["content"][0]["text"] if "result" in answer else "PROTOCOL:"
        code = text.partition(":")[0] if answer.get("result", {"isError": True}).get("isError") else "ok"
        self.seen[tool.name, code] += 1
        assert code != "INTERNAL" and "Traceback" not in text and "not be recorded" not in text, (
            str(body)[:2000],
            text,
        )
        if code == "ok" and text.startswith("{"):
            self._known |= {
                name: value for name, value in json.loads(text).items() if name in ("job_id", "change_id") and value
            }
        if code == "ok" and "cursor=" in text:
            self._known["cursor"] = text.rpartition("cursor=")[2]
        if code == "WORKSPACE_INVALID" and self._space and self._space.glob(pattern="a.py").code == code:
            self._space = None

    def json_rpc(self):
        choose, modern = self._random.choice, self._random.random() < 0.5
        method, name = choose(METHODS), choose(["grep", "review_branch", self._odd()])
        meta = {"protocolVersion": "2026-07-28", "clientCapabilities": {}, "clientInfo": {"name": "x", "version": "1"}}
        params = {"name": name, "uri": self._odd(), "arguments": choose([{}, {"repository": self._odd()}, self._odd()])}
        params |= {"_meta": {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}} if modern else {}
        if method == "subscriptions/listen":
            params["notifications"] = {"resourceSubscriptions": [self._odd()]}
        message = self._damaged({"jsonrpc": "2.0", "id": 1, "method": method, "params": self._damaged(params)})
        headers = self._mcp_headers()
        headers |= (
            {"mcp-protocol-version": "2026-07-28", "mcp-method": method, "mcp-name": self._header(name)}
            if modern
            else {}
        )
        if self._random.random() < 0.2:
            headers[choose([*headers, "mcp-session-id", "last-event-id", "origin"])] = self._header(self._odd())
        self._post("/mcp", self._mangled(json.dumps(message)), headers)

    def oauth(self):
        choose, client = self._random.choice, self._client
        fields = dict(pair.split("=") for pair in urlsplit(client.authorization_url()).query.split("&"))
        fields |= {"grant_type": choose(["authorization_code", "refresh_token"]), "code": "x", "token": "x"}
        fields |= {"refresh_token": choose(["x", client.tokens["refresh_token"]])}
        for name in self._random.sample(OAUTH_FIELDS, choose([1, 1, 2, 5])):
            fields[name] = (
                quote(str(self._odd())[:3000], errors="surrogatepass") if self._random.random() < 0.9 else "%ff%"
            )
        query = "&".join(f"{name}={value}" for name, value in fields.items()) + choose(
            ["", "", "&state=2", "&&=", "&client_id=x"]
        )
        form = {
            "content-type": choose(["application/x-www-form-urlencoded"] * 5 + ["multipart/form-data; boundary=", "x"])
        }
        form |= choose([{}, {}, {"authorization": choose(["Basic ", "Basic /w==", "Basic YQA6Yg==", "Bearer"])}])
        route = choose(["authorize", "authorize", "token", "token", "revoke", "register"])
        if route == "authorize":
            self._post(f"/oauth/authorize?{query}", None, {"cookie": self._header(self._odd())}, "GET")
        elif route == "register":
            uris = [
                choose(["https://a.example/", "http://[", "https://a:99999/", "cursor://"])
                + choose(["", str(self._odd())])
            ]
            body = {"redirect_uris": uris, "client_name": self._odd(), "grant_types": ["authorization_code"]}
            self._post("/oauth/register", self._mangled(json.dumps(self._damaged(body))), form)
        else:
            self._post(f"/oauth/{route}", self._mangled(query), form)

    def websocket(self):
        if self._socket is None:
            self._sockets.close()
            self._socket = self._sockets.enter_context(socket_for(self._server, self._agent))
        kind = self._random.choice(["subscribe", "unsubscribe", "ping"])
        message = self._mangled(
            json.dumps(self._damaged({"type": kind, "repository": self._repo.name, "interval_s": 300}))
        )
        try:
            self._socket.send(message if self._random.random() < 0.1 else message.decode(errors="replace"))
            while (answer := json.loads(self._socket.recv(PATIENCE_S)))["type"] in ("hello", "event"):
                pass
            self.seen["websocket", answer["type"]] += 1
        except ConnectionClosed:
            assert len(message) > 64 * 1024, message
            self._socket = None

    def _fitting(self, schema, name):
        """Mostly what the schema asks for, so that the odd parts reach the handler."""
        chance, choose = self._random.random(), self._random.choice
        if name != "cmd" and chance < (0.01 if name in ("", "workspace_token") else 0.06):
            return self._odd()
        if schema["type"] == "object":
            wanted = [
                key for key in schema["properties"] if key in schema.get("required", ()) or self._random.random() < 0.35
            ]
            return {key: self._fitting(schema["properties"][key], key) for key in wanted}
        if schema["type"] == "array":
            return [self._fitting(schema["items"], name.removesuffix("s")) for _ in range(choose([1, 1, 2, 4]))]
        if "enum" in schema or schema["type"] != "string":
            ends = [schema[key] + step for key in ("minimum", "maximum") if key in schema for step in (-1, 0, 0, 1)]
            return choose(schema.get("enum") or ([True, False] if schema["type"] == "boolean" else [1, 2, 7, *ends]))
        if name == "cmd":
            # Only ever harmless commands: the input is the product's to survive, not the shell's.
            return choose(["true", "echo é", "exit 3", "\0", "printf '\\377'"])
        usual = self._usual(name)
        return usual if name == "workspace_token" or chance > 0.35 else choose(["", "", usual]) + choose(ODD_TEXTS)

    def _usual(self, name):
        if name == "workspace_token":
            self._space = self._space or self._open()
            return self._space.token
        if name == "expected_sha256":
            with suppress(AssertionError, AttributeError):
                return self._space.hash_of(self._known.get("path", "a.py"))
        path = self._random.choice([*FILES, f"new/{self._random.randrange(20)}.txt"])
        self._known |= {"path": path} if name == "path" else {}
        usual = dict.fromkeys(("path", "to", "glob"), path) | dict.fromkeys(("ref", "base_ref", "head_ref"), "HEAD")
        usual |= {"repository": self._repo.name, "id": f"{self._repo.name}:{path}", "request_id": os.urandom(4).hex()}
        return {**self._known, **usual, "scope_prefix": "src", "cwd": "src"}.get(
            name, self._random.choice(["one", "two"])
        )

    def _open(self):
        self._repo.write(FILES)
        return self._agent.code(self._repo.record, exec=True)

    def _odd(self):
        return self._random.choice(self._random.choice([ODD_TEXTS, ODD_VALUES]))

    def _damaged(self, message):
        key, chance = self._random.choice([*message, "extra"]), self._random.random()
        if chance < 0.15:
            return {name: value for name, value in message.items() if name != key}
        return {**message, key: self._odd()} if chance < 0.55 else [message] if chance < 0.58 else message

    def _mangled(self, text):
        data, at, chance = text.encode(), self._random.randrange(len(text) + 1), self._random.random()
        if chance < 0.06:
            return data[:at]
        if chance < 0.14:
            return data[:at] + self._random.randbytes(self._random.choice([1, 3])) + data[at + 1 :]
        return (
            self._random.choice([b"", b"[" * 70_000, b"\xef\xbb\xbf" + data, text.encode("utf-16")])
            if chance < 0.18
            else data
        )

    def _header(self, value):
        return "".join(char for char in str(value)[:500] if " " <= char <= "\xff" and char != "\x7f").strip()

    def _mcp_headers(self):
        return {**HEADERS, "content-type": "application/json", "authorization": f"Bearer {self._agent.token}"}

    def _post(self, path, body, headers, method="POST"):
        self._http.request(method, path, body, headers)
        try:
            response = self._http.getresponse()
        except ConnectionError:
            # Twisted hangs up on a head that is too long.
            assert len(path) + len(str(headers)) > 16_000, (path, headers, body and body[:2000])
            self._http.close()
            return b""
        if "event-stream" in response.getheader("content-type", ""):
            # A subscription that came out valid, which stays open by design.
            answer = response.read1()
            self._http.close()
        else:
            answer = response.read()
        self.seen[path.partition("?")[0], response.status] += 1
        internal = b"Traceback" in answer or b'"code":-32603' in answer
        assert response.status < 500 and not internal, (path[:2000], headers, body and body[:2000], answer[:500])
        return answer
