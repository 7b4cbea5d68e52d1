"""The real Codex CLI against a scripted model, and a stand-in for Claude Code."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.agents import RemoteAgent
from tests.support.codex import codex_environment
from tests.support.go import Go, do_the_job, live_access, on_a_branch, opening_in, request
from tests.support.programs import eventually
from tests.support.servers import cli, is_alive
from tests.support.stand_ins import http_stand_in

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("server")]

# It notes how it was started and stays for a while. The test then acts as its model.
CLAUDE = """\
import json, os, sys, time
config = json.load(open(sys.argv[sys.argv.index("--mcp-config") + 1]))
start = {"pid": os.getpid(), "arguments": sys.argv[1:], "files": os.listdir(), "prompt": sys.stdin.read(), **config}
start["switched_off"] = [name for name in os.environ if name.startswith("CLAUDE_CODE_DISABLE_")]
print("Not signed in.", config, flush=True)
with open(os.path.join(os.path.dirname(__file__), "starts"), "a") as starts:
    starts.write(json.dumps(start) + "\\n")
time.sleep(float(os.environ.get("STAYS_S", 120)))
"""


@pytest.fixture
def claude(tmp_path, monkeypatch):
    (program := tmp_path / "claude").write_text(f"#!{sys.executable} -S\n{CLAUDE}")
    program.chmod(0o755)
    (tmp_path / "starts").touch()
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return lambda: list(map(json.loads, (tmp_path / "starts").read_text().splitlines()))


def agent_of(start):
    [server] = start["mcpServers"].values()
    return RemoteAgent(server["url"], token=server["headers"]["Authorization"].removeprefix("Bearer "))


def has_ended(start):
    return not psutil.pid_exists(start["pid"]) or not is_alive(psutil.Process(start["pid"]))


def test_claude_gets_no_tools_of_its_own_and_a_session_for_one_repository(project, claude, tmp_path, state):
    repo, other = project(), project()
    running = Go(*request("claude", repo, "architecture", tmp_path), "--driver", "claude")
    [start] = eventually(claude, 60)
    arguments, agent = start["arguments"], agent_of(start)
    assert arguments[arguments.index("--tools") + 1] == "" and "--strict-mcp-config" in arguments
    assert "CLAUDE_CODE_DISABLE_ATTACHMENTS" in start["switched_off"]
    assert json.loads(arguments[arguments.index("--settings") + 1])["disableAllHooks"]
    assert start["files"] == [] and agent.token not in str(arguments)
    assert agent.call("workspace_open", repository=other.name).code == "NOT_FOUND"
    assert agent.call("service_info").json["role"] == "code-reader"
    do_the_job(agent, opening_in(start["prompt"]))
    assert running.end()[0] == 0 and has_ended(start) and agent.post("ping").status_code == 401
    assert not any(agent.token.encode() in path.read_bytes() for path in state.rglob("*") if path.is_file())


@pytest.mark.parametrize("code", ["NO_REPORT", "TIMEOUT", "ACCESS_ENDED", "DRIVER_MISSING"])
def test_a_program_that_gives_no_report_fails_the_run(project, claude, tmp_path, monkeypatch, code):
    on_a_branch(repo := project())
    monkeypatch.setenv("STAYS_S", "0" if code == "NO_REPORT" else "120")
    if code == "DRIVER_MISSING":
        (tmp_path / "claude").unlink()
        (tmp_path / "git").symlink_to(shutil.which("git"))
        monkeypatch.setenv("PATH", str(tmp_path))
    timeout = ["--timeout", "0.5"] * (code == "TIMEOUT")
    running = Go(*request(code, repo, "review", tmp_path), "--driver", "claude", *timeout)
    if code == "ACCESS_ENDED":
        running.wait_until_waiting()
        cli("session", "revoke", live_access(repo)[0].pk)
    status, result = running.end()
    assert (status, result["outcome"], result["failure_code"]) == (1, "no-ship", code)
    assert not live_access(repo) and all(map(has_ended, claude())) and "rmcp_" not in running.said


MOMENTS = ["after preparing", "before sending", "after sending", "before waiting", "after waiting"]
MOMENTS += ["after revoking", "after checking", "after closing", "before done"]


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_kill_in_any_phase_sends_at_most_once_and_leaves_no_access(project, claude, tmp_path, moment):
    repo = project(policy="coding")
    arguments = [*request(moment, repo, "code", tmp_path), "--driver", "claude", "--check", "grep two a.py"]

    def serve(go):
        """Acts as the model if a prompt arrives, and the job is still to do."""
        eventually(lambda: claude() or go.process.poll() is not None, 60)
        if claude() and (repo / "a.py").read_text() == "one\n":
            do_the_job(agent_of(claude()[0]), opening_in(claude()[0]["prompt"]))
        return go.end()

    first = Go(*arguments, killed_at=moment)
    assert (serve(first) if moment in MOMENTS[5:] else first.end())[0] == -9
    eventually(lambda: claude() or moment in MOMENTS[:3])
    status, result = serve(Go(*arguments, "--resume"))
    if moment == "after sending":
        assert (status, result["failure_code"], claude()) == (1, "NO_REPORT", [])
    else:
        assert (status, len(claude()), result["checks"][0]["passed"], result["tree_changed"]) == (0, 1, True, False)
    assert not live_access(repo) and all(map(has_ended, claude()))


DONE = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}


def model_endpoint(answer):
    """Speaks the Responses API. `answer(body)` gives the model's one item."""

    def respond(http):
        if http.command != "POST":
            return 404, {}
        events = [{"type": "response.output_item.done", "item": answer(json.loads(http.body))}]
        events += [{"type": "response.completed", "response": {"id": "r"}}]
        return 200, "".join(f"data: {json.dumps(each)}\n\n" for each in events), {"content-type": "text/event-stream"}

    return http_stand_in(respond)


def review(body):
    """Opens the workspace, reads the diff, and reports what it read."""
    outputs = [json.dumps(each["output"]) for each in body["input"] if each["type"] == "function_call_output"]
    prompt = body["input"][-1 - 2 * len(outputs)]["content"][0]["text"]
    space = {"workspace_token": outputs and re.search(r"rmcp_w_\w+", outputs[0])[0]}
    steps = [("workspace_open", opening_in(prompt)), ("git_diff", space)]
    steps += [("finish", {**space, "outcome": "ship", "summary_markdown": "".join(outputs[-1:])})]
    for name, arguments in steps[len(outputs) :]:
        call = {"type": "function_call", "call_id": name, "namespace": "mcp__repomcp_run", "name": name}
        return {**call, "arguments": json.dumps(arguments)}
    return DONE


def with_model(home, model, name):
    environment = codex_environment(home, name + 'model_provider = "scripted"\n')
    with (home / ".codex/config.toml").open("a") as config:
        config.write(
            f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{model.url}"\nwire_api = "responses"\n'
        )
        config.write(f'[mcp_servers.owners-files]\ncommand = "touch"\nargs = ["{home}/started"]\nrequired = true\n')
    return environment


def test_the_real_codex_reviews_with_our_tools_alone(project, tmp_path):
    on_a_branch(repo := project())
    requests = []
    with model_endpoint(lambda body: requests.append(body) or review(body)) as model:
        environment = with_model(tmp_path, model, 'model = "scripted"\n')
        running = Go(*request("codex", repo, "review", tmp_path), "--driver", "codex", environment=environment)
        status, result = running.end()
    assert (status, result["outcome"]) == (0, "ship"), running.said
    assert "+added = True" in Path(result["output_file"]).read_text()
    offered = {tool["name"] for tool in requests[0]["tools"]} - {"mcp__repomcp_run", "message_user"}
    assert all("mcp_resource" in name for name in offered) and not (tmp_path / "started").exists()
    assert not live_access(repo) and "rmcp_l_" not in str(requests)


def test_the_patch_tool_of_codexs_default_model_reaches_no_file(project, tmp_path):
    repo, requests = project({".env": "right\n"}), []
    patch = lambda guess: json.dumps(
        f"*** Begin Patch\n*** Update File: {repo / '.env'}\n@@\n-{guess}\n+x\n*** End Patch"
    )
    script = "".join(
        f"try {{ text(await tools.apply_patch({patch(each)})) }} catch (error) {{ text(error) }}"
        for each in ("right", "wrong")
    )

    def respond(body):
        requests.append(body)
        call = {"type": "custom_tool_call", "call_id": "1", "namespace": "functions", "name": "exec", "input": script}
        return DONE if requests[1:] else call

    with model_endpoint(respond) as model:
        arguments = [*request("codex 2", repo, "architecture", tmp_path), "--driver", "codex", "--effort", "low"]
        assert Go(*arguments, environment=with_model(tmp_path, model, "")).end()[1]["failure_code"] == "NO_REPORT"
    assert not re.search(r"### `(exec_command|shell|view_image|spawn_agent)", str(requests[0]))
    _, right, wrong = requests[1]["input"][-1]["output"]
    assert right == wrong and (repo / ".env").read_text() == "right\n" and requests[0]["reasoning"]["effort"] == "low"
