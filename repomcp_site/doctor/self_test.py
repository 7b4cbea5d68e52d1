"""Uses this install as a client and its owner would, on a throw-away repository and state folder."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2

from policies.base.text import one_line
from policies.refusal import Code, Refusal
from repomcp_site.client.connection import Connection, Pending
from repomcp_site.doctor.findings import Finding
from repomcp_site.processes.children import module_command
from repos.git.program import git_program

_TIMEOUT_S = 120
_POLL_INTERVAL_S = 0.05
_ORIGINAL_TEXT = "greeting = 'hello'\n"
_EDITED_TEXT = "greeting = 'goodbye'\n"
_REMEDY = "Fix what failed above. If nothing did, install repomcp again, in an environment of its own."


def self_test() -> Iterator[Finding]:
    """Starts a throw-away server, then signs in, reads, edits, undoes and loads the admin.

    Yields a finding for each step, and stops at the first that fails.
    """
    with tempfile.TemporaryDirectory(prefix="repomcp-doctor-") as folder:
        test = _SelfTest(Path(folder).resolve())
        steps = {"sign-in": test.sign_in, "read": test.read, "edit": test.edit, "undo": test.undo, "admin": test.admin}
        step = "start"
        try:
            with test.serving():
                yield Finding(step, "ok", "A throw-away server is up.")
                for step, run_step in steps.items():
                    yield Finding(step, "ok", run_step())
        except (Refusal, OSError, subprocess.SubprocessError, httpx2.HTTPError) as error:
            problem = error.message if isinstance(error, Refusal) else str(error)
            yield Finding(step, "failed", one_line(problem, 400), _REMEDY)


class _SelfTest:
    """An end-to-end test of a throw-away server, with a method for each step.

    The steps must run in order. Each returns a sentence on what worked, or raises.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = folder / "project" / "hello.py"
        self._environment = _isolated_environment(folder / "state")
        self._origin = ""
        self._workspace_token = ""
        self._client = Connection(lambda: self._origin, "Self-test", folder / "client.json")

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Creates and registers a repository, and runs a server for the duration."""
        self._file.parent.mkdir()
        self._file.write_text(_ORIGINAL_TEXT)
        self._run(git_program(), "init", "--quiet", "project")
        self._run_as_owner("repo", "add", "project", "--policy", "coding")
        command = module_command("repomcp_site", "up", "--port", "0", "--admin-port", "0", "--no-browser")
        log = self._folder / "up.log"
        with (
            log.open("wb") as output,
            subprocess.Popen(command, stdout=output, stderr=output, env=self._environment, cwd=self._folder) as server,
        ):
            try:
                self._origin = _wait_for_origin(server, log)
                yield
            finally:
                server.terminate()

    def sign_in(self) -> str:
        try:
            self._client.sign_in()
        except Pending as pending:
            self._run_as_owner("approval", "approve", pending.approval_code, "--role", "developer")
            self._client.sign_in()
            return "A client registered, waited for approval and got a token."
        raise Refusal(Code.INTERNAL, "A client got a token without approval.")

    def read(self) -> str:
        self._workspace_token = self._open_workspace()["workspace_token"]
        _require(_ORIGINAL_TEXT.strip() in self._read_file(), "The file's text did not come back.")
        return "It read a file."

    def edit(self) -> str:
        request = self._open_workspace(mode="code", reason="Self-test")
        self._run_as_owner("approval", "approve", request["approval_code"], "--bind-task")
        self._workspace_token = self._open_workspace(mode="code", reason="Self-test")["workspace_token"]
        file_hash = re.findall(r"sha256 (\w+)", self._read_file())[0]
        self._call_tool(
            "edit_file",
            workspace_token=self._workspace_token,
            path=self._file.name,
            request_id="edit",
            old_text=_ORIGINAL_TEXT,
            new_text=_EDITED_TEXT,
            expected_sha256=file_hash,
        )
        _require(self._file.read_text() == _EDITED_TEXT, "The file did not change.")
        return "It asked to write, and changed the file."

    def undo(self) -> str:
        self._call_tool("undo", workspace_token=self._workspace_token, request_id="undo")
        _require(self._file.read_text() == _ORIGINAL_TEXT, "The file was not restored.")
        return "It restored the file."

    def admin(self) -> str:
        with httpx2.Client(trust_env=False, verify=False, follow_redirects=True, timeout=_TIMEOUT_S) as browser:
            home = browser.get(self._run_as_owner("open", "--print")["url"])
            assets = re.findall(r'(?:href|src)="(/[^"]+/static/[^"]+)"', home.text)
            _require(home.is_success and "Self-test" in home.text and bool(assets), "The home page did not load.")
            missing = [asset for asset in assets if not browser.get(home.url.join(asset)).is_success]
        _require(not missing, f"{len(missing)} of its styles and scripts are missing.")
        return f"The admin loads, with its {len(assets)} styles and scripts."

    def _open_workspace(self, **arguments: str) -> Any:
        return json.loads(self._call_tool("workspace_open", repository="project", **arguments))

    def _read_file(self) -> str:
        return self._call_tool("read_file", workspace_token=self._workspace_token, path=self._file.name)

    def _call_tool(self, tool: str, /, **arguments: str) -> str:
        """Calls an MCP tool on the throw-away server, and returns the text of its result. Raises if the call fails."""
        response = self._client.request("tools/call", {"name": tool, "arguments": arguments})
        succeeded = "result" in response and not response["result"].get("isError")
        _require(succeeded, f"{tool} gave {json.dumps(response)}")
        return str(response["result"]["content"][0]["text"])

    def _run_as_owner(self, *arguments: str) -> Any:
        """Runs a repomcp command on the throw-away state folder, and returns its JSON."""
        return json.loads(self._run(*module_command("repomcp_site", *arguments, "--json")))

    def _run(self, *command: str) -> str:
        result = subprocess.run(
            command, capture_output=True, text=True, env=self._environment, cwd=self._folder, timeout=_TIMEOUT_S
        )
        _, _, last_error_line = result.stderr.strip().rpartition("\n")
        _require(result.returncode == 0, last_error_line)
        return result.stdout


def _isolated_environment(state_folder: Path) -> dict[str, str]:
    """Returns this process's environment with every REPOMCP_ and GIT_ variable dropped, set to use `state_folder`.

    A server started with it does not wait for approvals.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("REPOMCP_", "GIT_"))}
    return {**inherited, "REPOMCP_HOME": str(state_folder), "REPOMCP_APPROVAL_WAIT_S": "0"}


def _wait_for_origin(server: subprocess.Popen[bytes], log: Path) -> str:
    """Waits for the server to write its address to the log, and returns it. Raises if it exits or takes too long."""
    deadline = time.monotonic() + _TIMEOUT_S
    while True:
        output = log.read_text(errors="replace")
        if match := re.search(r"(?P<origin>http://\S+)/mcp", output):
            return match["origin"]
        _require(server.poll() is None and time.monotonic() < deadline, f"It did not start: {output[-300:]}")
        time.sleep(_POLL_INTERVAL_S)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise Refusal(Code.INTERNAL, problem)
