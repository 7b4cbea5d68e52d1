"""Clients: one that calls dispatch in this process, and one that speaks MCP over HTTP."""

import hashlib
import json
import re
import uuid
from dataclasses import dataclass

import httpx2

from mcpapi.calls.call import Wait
from mcpapi.catalog import TOOLS
from mcpapi.dispatch import Dispatch
from policies.audit import CLI
from policies.base.signing import token_hash
from policies.roles import get_role
from sessions.access import lifecycle
from sessions.callers import Credential
from sessions.oauth.listener_identity import ListenerIdentity
from sessions.workspaces import grants, tasks

HEADERS = {"accept": "application/json, text/event-stream", "mcp-protocol-version": "2025-11-25"}


def sha(content):
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


@dataclass
class Reply:
    text: str
    refused: bool

    @property
    def code(self):
        return self.text.partition(":")[0] if self.refused else "ok"

    @property
    def ok(self):
        assert not self.refused, self.text
        return self.text

    @property
    def json(self):
        return json.loads(self.ok)

    @property
    def lines(self):
        return self.ok.split("\n")

    @property
    def cursor(self):
        found = re.search(r"^-- more: read_more cursor=(\S+)\Z", self.ok, re.MULTILINE)
        return found and found[1]

    @property
    def files(self):
        return re.findall(r"^== (.+?)(?: \(.*\))?$", self.ok, re.MULTILINE)


class Agent:
    def __init__(self, role="code-reader", *, token=None, **link):
        self.session, self.token = (
            (None, token) if token else lifecycle.create_link(role=get_role(role), actor=CLI, **link)
        )

    def call(self, tool, /, **arguments):
        listener = ListenerIdentity("http://127.0.0.1:1")
        dispatch = Dispatch(Credential(token_hash(self.token), listener.audience), listener, tool, arguments)
        outcome = dispatch.start()
        result = dispatch.look(outcome, True) if isinstance(outcome, Wait) else outcome
        return Reply(result.text, result.refused)

    def open(self, repository, **arguments):
        return Space(self, self.call("workspace_open", repository=str(repository), **arguments).json)

    def code(self, repository, task="work", **powers):
        """A code workspace, on a grant issued ahead."""
        bound = tasks.bind_task(repository=repository, name=task, actor=CLI)
        _, token = grants.issue_grant(task=bound, powers=grants.Powers(**powers), actor=CLI)
        return self.open(repository, mode="code", write_grant=token)


class RemoteAgent(Agent):
    def __init__(self, url, role="code-reader", **options):
        super().__init__(role, **options)
        self.url = url
        self.http = httpx2.Client(headers={**HEADERS, "authorization": f"Bearer {self.token}"}, **CLIENT_OPTIONS)

    def post(self, method, params=None, **options):
        return self.http.post(
            self.url, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}, **options
        )

    def request(self, method, params=None):
        response = self.post(method, params)
        assert response.status_code == 200, response.text
        return response.json()["result"]

    def call(self, tool, /, **arguments):
        result = self.request("tools/call", {"name": tool, "arguments": arguments})
        [block] = result["content"]
        return Reply(block["text"], result.get("isError", False))


# Loading the system's certificates for each client would take longer than most tests.
CLIENT_OPTIONS = {"trust_env": False, "timeout": 90, "verify": False}


class Space:
    """An open workspace: each tool is a method."""

    def __init__(self, agent, opened):
        self.agent, self.opened, self.token = agent, opened, opened["workspace_token"]

    def __getattr__(self, tool):
        if tool not in TOOLS:
            raise AttributeError(tool)
        fresh = {"request_id": uuid.uuid4().hex} if "request_id" in TOOLS[tool].schema["required"] else {}
        return lambda **arguments: self.agent.call(tool, **{"workspace_token": self.token, **fresh, **arguments})

    def pages(self, first):
        pages = [first]
        while pages[-1].cursor:
            pages.append(self.read_more(cursor=pages[-1].cursor))
            assert len(pages) < 2000
        return pages

    def whole(self, first):
        """The lines of every page, without the cursors."""
        return [line for page in self.pages(first) for line in page.lines if not line.startswith("-- more:")]

    def hash_of(self, path):
        return re.search(r"sha256 (\w+)", self.read_file(path=path).ok)[1]

    def edit(self, path, old, new, **arguments):
        return self.edit_file(
            path=path, old_text=old, new_text=new, **{"expected_sha256": self.hash_of(path), **arguments}
        )
