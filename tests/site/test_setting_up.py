"""The service, the doctor, the skill and shell completion."""

import os
import plistlib
import shlex
import socket
import sys

import pytest

from policies.refusal import Refusal
from repomcp_site.doctor import findings, self_test
from repomcp_site.install.runtime import Runtime
from tests.support.checkouts import Repo
from tests.support.programs import eventually
from tests.support.servers import cli, run, serving
from tests.support.tunnels import API_KEY, TUNNEL_ID, StandInProgram

# Stands in for systemctl and launchctl, neither of which can run here.
MANAGER = """#!/bin/sh
here=$(dirname "$0"); echo "$*" >> "$here/calls"
case "$*" in
  *start*|bootstrap*) touch "$here/active" ;;
  *stop*|*disable*|bootout*) rm -f "$here/active" ;;
  *is-active*) [ -e "$here/active" ] && echo active ;;
  print*) [ -e "$here/active" ] && echo "state = running" ;;
esac
"""


@pytest.fixture
def home(state, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in ("systemctl", "launchctl"):
        (tmp_path / "bin" / name).write_text(MANAGER)
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_the_service_keeps_ups_options_and_no_key(home, tmp_path, monkeypatch, platform):
    repo, program = Repo.create(tmp_path / "app", {"a.py": ""}), StandInProgram(tmp_path / "bin", "tunnel-client")
    monkeypatch.setenv("CONTROL_PLANE_API_KEY", API_KEY)
    monkeypatch.setenv("REPOMCP_FORGE_HOSTS", 'a "b" %h\nExecStart=x')
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        patch.setattr("repomcp_site.cli.service._WATCHED_S", 0)
        with pytest.raises(Refusal, match="service install"):
            cli("service", "start")
        options = ("--port", 0, "--admin-port", 0, "--tunnel", "openai", "--tunnel-id", TUNNEL_ID, "--role", "metadata")
        installed = cli("service", "install", repo.path, *options)
        assert installed["running"] and not cli("service", "stop")["running"] and cli("service", "start")["running"]
        definition = (file := home / installed["file"]).read_bytes()
        assert API_KEY.encode() not in definition and file.stat().st_mode & 0o077 == 0
        assert (
            cli("service", "uninstall")
            == cli("service", "status")
            == {**installed, "installed": False, "running": False}
        )
    if platform == "darwin":
        assert plistlib.loads(definition)["ProgramArguments"][-2:] == ["--role", "metadata"]
        return
    assert b'Environment="REPOMCP_FORGE_HOSTS=a \\x22b\\x22 %%h\\x0aExecStart=x"' in definition
    [command] = [shlex.split(line[10:]) for line in definition.decode().split("\n") if line.startswith("ExecStart=")]
    monkeypatch.delenv("REPOMCP_FORGE_HOSTS")
    with serving(command=command) as server:
        eventually(lambda: "with the role metadata" in server.output)
        assert "serving app" in server.output and program.starts[0]["environment"]["CONTROL_PLANE_API_KEY"] == API_KEY


def test_each_finding_has_a_remedy(state, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken, monkeypatch.context() as patch:
        Runtime(tunnel="cloudflare").publish()
        patch.setattr(findings, "DEFAULT_PORT", taken.getsockname()[1])
        patch.setenv("PATH", str(tmp_path))
        patch.setattr(findings, "sandbox_problem", lambda: "Install bubblewrap.")
        patch.setattr(findings, "git_program", lambda: str(tmp_path / "git"))
        state.chmod(0o755)
        found = {each.check: each for each in findings.examine()}
    assert list(found) == ["git", "ports", "state folder", "worker", "sandbox", "rg", "gh", "glab", "tunnel"]
    assert [name for name, each in found.items() if each.state == "failed"] == ["git", "state folder"]
    assert all(each.state != "ok" and each.remedy for each in found.values())


@pytest.mark.slow
def test_the_self_test_notices_an_undo_that_does_nothing(state, monkeypatch):
    real = self_test._Trial._call
    monkeypatch.setattr(self_test._Trial, "_call", lambda *a, **k: "" if a[1] == "undo" else real(*a, **k))
    report = cli("doctor")
    steps = [(each["check"], each["state"]) for each in report["checks"]][-5:]
    assert steps == [("start", "ok"), ("sign-in", "ok"), ("read", "ok"), ("edit", "ok"), ("undo", "failed")]
    assert not report["ok"] and cli("repo", "list") == cli("session", "list") == []


def test_the_skill_is_installed_and_an_edited_one_is_kept(home):
    claude, codex = home / ".claude/skills/repomcp/SKILL.md", home / ".agents/skills/repomcp/SKILL.md"
    assert cli("skills", "install") == cli("skills", "install")
    text = codex.read_text()
    assert text == claude.read_text() and text.startswith("---\nname: repomcp\n") and "{" not in text
    claude.write_text(text + "Mine\n")
    with pytest.raises(Refusal, match="--force"):
        cli("skills", "install")
    assert claude.read_text().endswith("Mine\n") and cli("skills", "install", "--force") and claude.read_text() == text


def test_the_shell_completes_commands(state):
    done = run(_REPOMCP_COMPLETE="complete_bash", COMP_WORDS="repomcp service st", COMP_CWORD="2")
    assert done.stdout.split() == ["start", "stop", "status"]
