"""What everyday clients meet: the tool list, prompts, and the stdio bridge."""

import asyncio
import json
import os
import subprocess

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from mcpapi.catalog import TOOLS
from policies.rules.permissions import Permission
from repomcp_site.install.runtime import command_line
from tests.support.codex import codex_environment
from tests.support.programs import eventually, require
from tests.support.sdk import ERAS, in_background
from tests.support.servers import cli, run, user_environment


@pytest.fixture(scope="module", autouse=True)
def everything(server):
    cli("role", "add", "everything", *(f"--permission={each}" for each in Permission.values))


@pytest.mark.parametrize(("role", "most"), [("everything", 22_000), ("code-reader", 14_000)])
def test_the_tool_list_is_small(server, state, role, most):
    response = server.agent(role).post("tools/list")
    print(len(response.content))
    assert len(response.content) <= most
    assert role == "code-reader" or len(response.json()["result"]["tools"]) == len(TOOLS)


@pytest.mark.slow
def test_the_inspector_finds_nothing(server, state, tmp_path):
    url = cli("session", "link", "--role", "everything")["url"]
    command = [require("mcp-inspector"), "--cli", url, "--transport", "http", "--method", "tools/list", "--strict"]
    done = subprocess.run(command, env=codex_environment(tmp_path), cwd=tmp_path, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"") and len(json.loads(done.stdout)["tools"]) == len(TOOLS)


def test_search_and_fetch_also_give_structured_content(server, project):
    repo, agent = project({"greeting.py": "hello\n"}), server.agent()
    for name, arguments in {"search": {"query": "greeting"}, "fetch": {"id": f"{repo.name}:greeting.py"}}.items():
        result = agent.request("tools/call", {"name": name, "arguments": arguments})
        assert json.loads(result["content"][0]["text"]) == (structured := result["structuredContent"])
    assert (list(structured), structured["text"]) == (["id", "title", "url", "text"], "hello\n")


def test_prompts(server, state):
    agent = server.agent()
    names = [each["name"] for each in agent.request("prompts/list")["prompts"]]
    assert names == ["review_branch", "explain_codebase", "fix_ci"]
    assert server.agent("metadata").request("prompts/list")["prompts"] == []
    for name in names:
        [message] = agent.request("prompts/get", {"name": name, "arguments": {"repository": "{a}"}})["messages"]
        assert 'workspace_open with repository "{a}"' in message["content"]["text"]
    for wrong in ({"name": "other"}, {"name": "fix_ci", "arguments": {"branch": "x"}}):
        assert agent.post("prompts/get", wrong).json()["error"]["code"] == -32602


@pytest.mark.slow
@pytest.mark.parametrize("era", ERAS)
def test_a_stdio_client_is_approved_once_and_revoked_like_any_other(server, project, era):
    repo, name = project(), f"Desktop {era}"
    program, *arguments = command_line()
    environment = {**user_environment(), "REPOMCP_APPROVAL_WAIT_S": "0"}
    bridge = StdioServerParameters(command=program, args=[*arguments, "stdio", "--name", name], env=environment)

    def session(*steps):
        async def talk():
            with open(os.devnull, "w") as errors:
                async with Client(stdio_client(bridge, errors), mode=era) as client:
                    said = []
                    for step in steps:
                        await asyncio.to_thread(step)
                        result = await client.call_tool("fetch", {"id": f"{repo.name}:a.py"})
                        said.append(
                            result.structured_content["text"] if not result.is_error else result.content[0].text
                        )
                    return said, [each.name for each in (await client.list_tools()).tools]

        return in_background(talk()).result()

    waiting = lambda: eventually(lambda: [each["code"] for each in cli("approval", "list") if each["client"] == name])
    [refused], tools = session(lambda: None)
    [code] = waiting()
    assert code in refused and "approval approve" not in refused and "fetch" in tools
    assert session(lambda: cli("approval", "approve", code, "--name", name))[0] == ["one\n"]
    [read, asks_anew], _ = session(lambda: None, lambda: cli("session", "revoke", name))
    assert read == "one\n" and waiting() != [code] and waiting()[0] in asks_anew


def test_the_bridge_answers_every_line_of_an_input_that_ends(server, state):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "Piped", "version": "1"}}
    messages = [{"id": 1, "method": "initialize", "params": hello}, {"method": "notifications/initialized"}]
    messages += [{"id": 2, "method": "tools/call", "params": {"name": "service_info"}}]
    lines = "".join(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in messages)
    done = run("stdio", input=f"not json\n{lines}", REPOMCP_APPROVAL_WAIT_S="1")
    malformed, _, called = map(json.loads, done.stdout.splitlines())
    [code] = [each["code"] for each in cli("approval", "list") if each["client"] == "Piped (stdio)"]
    assert (done.returncode, malformed["error"]["code"]) == (0, -32700) and code in str(called["result"])
