"""Runs Codex or Claude Code headless, with repomcp as its only way to any file."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
import tomllib
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from policies.base.text import one_line
from policies.rules.masking import mask
from repomcp_site.go.driver import Driver, Failure
from repomcp_site.install.runtime import reachable_runtime
from repos.sandbox.copies import remove_tree
from repos.system.durable import write_durably
from repos.system.locking import wait_for_lock
from repos.system.programs import run_program
from sessions.models import Session
from sessions.runs.access import open_link

_GRACE_S = 3
# This shell holds a lock for as long as the program runs, and notes the group's id, so a later `go` can find it.
_NOTE_ID = ("/bin/sh", "-c", 'trap : TERM; echo $$ > "$0"; "$@"; exit')


class Program(Driver):
    name: ClassVar[str]
    installing: ClassVar[str]
    outlasts_go = False
    _process: "subprocess.Popen[bytes] | None" = None

    @abstractmethod
    def arguments(self, path: str, url: str, token: str) -> list[str]:
        """May add to the environment. The token must not be among them."""

    def prepare(self, prompt: str, timeout_s: float) -> None:
        if (found := shutil.which(self.name)) is None:
            raise Failure("DRIVER_MISSING", f"{self.name} is not on the PATH. {self.installing}")
        path = os.path.abspath(found)
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("REPOMCP_")}
        write_durably(self.file("prompt"), prompt.encode())
        self.file("empty").mkdir()
        self._command = [path, *self.arguments(path, reachable_runtime().mcp_url, open_link(self.run, timeout_s))]

    def send(self, prompt: str) -> None:
        with self.file("prompt").open("rb") as stdin, self._log.open("wb") as log, self.file("lock").open("a") as lock:
            wait_for_lock(lock.fileno())
            self._process = subprocess.Popen(
                [*_NOTE_ID, str(self.file("id")), *self._command],
                stdin=stdin,
                stdout=log,
                stderr=log,
                cwd=self.file("empty"),
                env=self.environment,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        self.say(f"Started {self.name}. Its output goes to {self._log}")

    def require_working(self) -> None:
        if not Session.objects.active().filter(pk=self.run.link_id or "").exists():
            raise Failure("ACCESS_ENDED", "The run's session was revoked, or has expired.")
        if not self._is_running() or (self._process and self._process.poll() is not None):
            last = one_line(mask(self._said().strip().rpartition("\n")[2]), 300) or "nothing"
            raise Failure("NO_REPORT", f"{self.name} ended without calling finish. It last said: {last}")

    def close(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + _GRACE_S
            if self._is_running() or (self._process and self._process.poll() is None):
                with suppress(OSError, ValueError):
                    os.killpg(int(self.file("id").read_text()), number)
            while self._is_running() and time.monotonic() < deadline:
                time.sleep(0.02)
        if self._log.exists():
            write_durably(self._log, mask(self._said()).encode(), sync=False)
        remove_tree(self.file(""))

    def file(self, name: str) -> Path:
        return self.run.folder / "program" / name

    @property
    def _log(self) -> Path:
        return self.run.folder / f"{self.name}.log"

    def _said(self) -> str:
        """The last megabyte."""
        with suppress(FileNotFoundError), self._log.open("rb") as log:
            log.seek(max(self._log.stat().st_size - (1 << 20), 0))
            return log.read().decode(errors="replace")
        return ""

    def _is_running(self) -> bool:
        with suppress(FileNotFoundError), self.file("lock").open() as lock:
            return not wait_for_lock(lock.fileno())
        return False


class Claude(Program):
    name = "claude"
    installing = "Install Claude Code, and sign in to it."

    def arguments(self, path: str, url: str, token: str) -> list[str]:
        # Even with no tools, it would attach any file that the prompt names after an @.
        self.environment |= {
            f"CLAUDE_CODE_DISABLE_{each}": "1" for each in ("ATTACHMENTS", "CLAUDE_MDS", "AUTO_MEMORY")
        }
        server = {"type": "http", "url": url, "headers": {"Authorization": f"Bearer {token}"}}
        write_durably(self.file("mcp.json"), json.dumps({"mcpServers": {"repomcp_run": server}}).encode())
        return [
            *("-p", "--tools", "", "--strict-mcp-config", "--mcp-config", str(self.file("mcp.json"))),
            *("--allowedTools", "mcp__repomcp_run", "--permission-mode", "dontAsk"),
            *("--no-chrome", "--disable-slash-commands", "--no-session-persistence"),
            *("--settings", json.dumps({"disableAllHooks": True})),
            *(("--effort", effort) if (effort := self.run.arguments["effort"]) else ()),
        ]


class Codex(Program):
    name = "codex"
    installing = "Install it with `npm install --global @openai/codex`, and sign in to it."

    _OFF = """shell_tool unified_exec shell_snapshot view_image js_repl apps plugins hooks memories goals browser_use
    computer_use image_generation multi_agent multi_agent_v2 tool_suggest workspace_dependencies"""

    def arguments(self, path: str, url: str, token: str) -> list[str]:
        # No setting turns apply_patch off, but with no place to run in, it reaches no file.
        self.environment |= {"REPOMCP_RUN_TOKEN": token, "CODEX_EXEC_SERVER_URL": "none"}
        server = {"url": url, "bearer_token_env_var": "REPOMCP_RUN_TOKEN", "default_tools_approval_mode": "approve"}
        config: dict[str, object] = {f"features.{name}": False for name in self._features(path)}
        config |= {f"mcp_servers.{name}.enabled": False for name in _owners_codex_servers()}
        config |= {f"mcp_servers.repomcp_run.{key}": value for key, value in {**server, "required": True}.items()}
        config |= {
            "approval_policy": "never",
            "web_search": "disabled",
            "agents.enabled": False,
            "project_doc_max_bytes": 0,
        }
        config |= {"model_reasoning_effort": effort} if (effort := self.run.arguments["effort"]) else {}
        overrides = (word for key, value in config.items() for word in ("-c", f"{key}={json.dumps(value)}"))
        return ["exec", "--skip-git-repo-check", "--ephemeral", "--sandbox", "read-only", *overrides, "-"]

    def _features(self, path: str) -> list[str]:
        """Codex refuses a feature that its version does not know."""
        listed = run_program([path, "features", "list"], environment=self.environment, timeout_s=60, limit=1 << 20)
        known = re.findall(r"^(\w+) +(?!removed)\w", listed.output.decode(errors="replace"), re.MULTILINE)
        if "shell_tool" not in known:
            raise Failure("DRIVER_UNSUPPORTED", "This codex offers no way to turn its shell off. Update it.")
        return [name for name in self._OFF.split() if name in known]


def _owners_codex_servers() -> Iterator[str]:
    """Any of them could reach files that the policy hides."""
    for folder in (Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex"), Path("/etc/codex")):
        try:
            yield from tomllib.loads((folder / "config.toml").read_text()).get("mcp_servers", ())
        except FileNotFoundError:
            continue
        except (OSError, ValueError, TypeError):
            raise Failure("DRIVER_UNSUPPORTED", f"{folder / 'config.toml'} can't be read. Mend it.") from None
