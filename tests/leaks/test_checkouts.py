"""No tool reveals a checkout's hidden content, in any role or mode."""

import json

import pytest

from policies.rules import Rules
from sessions.models import Job
from tests.leaks.probing import (
    MARKER,
    READ_ONLY_MODES,
    TARGET_PATHS,
    any_tool_leaks,
    output_in_every_role,
    output_of_every_tool,
    output_on_record,
)
from tests.support.agents import Agent
from tests.support.events import next_of, socket_for
from tests.support.programs import eventually
from tests.support.servers import cli, require_sandbox


@pytest.mark.parametrize("mode", [*(pytest.param(mode, marks=pytest.mark.slow) for mode in READ_ONLY_MODES), "code"])
def test_no_tool_leaks_in_any_role_and_only_a_code_workspace_writes(seeded, no_worker, language_servers, mode, caplog):
    agent = Agent("developer")
    before = seeded.snapshot(with_git=True)
    cli("task", "bind", seeded.name, "work", "--phase", "review" if mode == "review" else "coding")
    workspace = agent.code(seeded.record) if mode == "code" else agent.open(seeded.name, **READ_ONLY_MODES[mode])
    output = str(workspace.opened) + output_in_every_role(seeded, agent, workspace.token) + output_on_record(caplog)
    assert "[secret masked]" in output
    assert MARKER not in output
    if mode != "code":
        assert seeded.snapshot(with_git=True) == before


@pytest.mark.parametrize("check", ["denial", "ignores", "masking"])
def test_the_tool_test_fails_with_a_check_switched_off(seeded, no_worker, monkeypatch, check):
    patches = {
        "denial": ("policies.rules.denylist.is_secret_file", lambda path: False),
        "ignores": ("repos.checkout.worktree.WorkingTree.is_ignored", lambda *_: False),
        "masking": ("repos.checkout.document._find_secrets", lambda text: []),
    }
    monkeypatch.setattr(*patches[check])
    # Compiled rules cache their verdicts, so bypass the compiled ones.
    monkeypatch.setattr("repos.checkout.registry._compiled", lambda policy, *_: Rules(policy))
    agent = Agent()
    assert any_tool_leaks(seeded, agent, agent.open(seeded.name).token)


@pytest.mark.slow
def test_nothing_leaks_from_a_real_server_in_a_job_an_event_or_a_log(served, seeded, state):
    require_sandbox()
    agent = served.agent("developer")
    workspace = agent.code(seeded.record)
    with socket_for(served, agent) as socket:
        socket.send(json.dumps({"type": "subscribe", "repository": seeded.name}))
        output = str(next_of(socket, type="event")) + output_of_every_tool(seeded, agent, workspace.token)
    eventually(lambda: not Job.objects.active().exists())
    output += (
        workspace.verify_project().ok
        + workspace.verify_project(path=".", as_text=True).ok
        + workspace.workspace_close().ok
    )
    # By design, a command that the owner allows can read ignored files and history.
    unreadable = [path for path in TARGET_PATHS if path != "ignored.log"]
    output += agent.code(seeded.record, exec=True).exec(cmd=f"cat {' '.join(unreadable)}").ok
    resource = agent.request("resources/list")["resources"][0]
    output += str(agent.request("resources/read", {"uri": resource["uri"]}))
    output += str(cli("audit", "list", "--limit", 100_000)) + served.output
    logs = "".join(path.read_text() for path in state.rglob("*.log"))
    assert "[secret masked]" in logs
    assert MARKER not in output + logs
