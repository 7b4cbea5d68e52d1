"""The driver for the Codex CLI."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from repomcp_site.go.driver import Failure
from repomcp_site.go.programs.base import Program
from repos.system.programs import run_program

_DISABLED_FEATURES = (
    "shell_tool",
    "unified_exec",
    "shell_snapshot",
    "view_image",
    "js_repl",
    "apps",
    "plugins",
    "hooks",
    "memories",
    "goals",
    "browser_use",
    "computer_use",
    "image_generation",
    "multi_agent",
    "multi_agent_v2",
    "tool_suggest",
    "workspace_dependencies",
)
# A line of `codex features list` is a feature's name and then its stage, which may be "removed".
_LISTED_FEATURE = re.compile(r"^(\w+) +(?!removed)\w", re.MULTILINE)


class Codex(Program):
    name = "codex"
    install_hint = "Install it with `npm install --global @openai/codex`, and sign in to it."

    def arguments(self, executable: str, mcp_url: str, token: str) -> list[str]:
        self.environment["REPOMCP_RUN_TOKEN"] = token
        # No setting turns apply_patch off, but without an exec server it reaches no file.
        self.environment["CODEX_EXEC_SERVER_URL"] = "none"
        arguments = ["exec", "--skip-git-repo-check", "--ephemeral", "--sandbox", "read-only"]
        for key, value in self._config_overrides(executable, mcp_url).items():
            arguments += ["-c", f"{key}={json.dumps(value)}"]
        # The dash makes it read the prompt from standard input.
        return [*arguments, "-"]

    def _config_overrides(self, executable: str, mcp_url: str) -> dict[str, object]:
        config: dict[str, object] = {
            **{f"features.{name}": False for name in self._features_to_disable(executable)},
            # Any other MCP server could reach files that the policy hides.
            **{f"mcp_servers.{name}.enabled": False for name in _configured_mcp_servers()},
            "mcp_servers.repomcp_run.url": mcp_url,
            "mcp_servers.repomcp_run.bearer_token_env_var": "REPOMCP_RUN_TOKEN",
            "mcp_servers.repomcp_run.default_tools_approval_mode": "approve",
            "mcp_servers.repomcp_run.required": True,
            "approval_policy": "never",
            "web_search": "disabled",
            "agents.enabled": False,
            "project_doc_max_bytes": 0,
        }
        if effort := self.run.arguments["effort"]:
            config["model_reasoning_effort"] = effort
        return config

    def _features_to_disable(self, executable: str) -> list[str]:
        """Returns those of the unwanted features that this Codex has, because it refuses a name that it lacks."""
        command = [executable, "features", "list"]
        listing = run_program(command, environment=self.environment, timeout_s=60, limit=1024 * 1024)
        available = _LISTED_FEATURE.findall(listing.output.decode(errors="replace"))
        if "shell_tool" not in available:
            raise Failure("DRIVER_UNSUPPORTED", "This codex offers no way to turn its shell off. Update it.")
        return [name for name in _DISABLED_FEATURES if name in available]


def _configured_mcp_servers() -> Iterator[str]:
    """Yields the names of the MCP servers in the owner's and the system's Codex configuration."""
    codex_home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    for path in (codex_home / "config.toml", Path("/etc/codex/config.toml")):
        try:
            yield from tomllib.loads(path.read_text()).get("mcp_servers", ())
        except FileNotFoundError:
            continue
        except (OSError, ValueError, TypeError):
            raise Failure("DRIVER_UNSUPPORTED", f"{path} can't be read. Fix it and try again.") from None
