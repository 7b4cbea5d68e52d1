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
from repomcp_site.processes.children import own_module
from repos.git.program import git_program

_PATIENCE_S = 120
_BEFORE, _AFTER = "greeting = 'hello'\n", "greeting = 'goodbye'\n"
_REMEDY = "Mend what failed above. If nothing did, install repomcp again, in an environment of its own."


def self_test() -> Iterator[Finding]:
    """Stops at the first step that fails."""
    with tempfile.TemporaryDirectory(prefix="repomcp-doctor-") as folder:
        trial, step = _Trial(Path(folder).resolve()), "start"
        try:
            with trial.serving():
                yield Finding(step, "ok", "A throw-away server is up.")
                steps = {"sign-in": trial.sign_in, "read": trial.read, "edit": trial.edit, "undo": trial.undo}
                for step, take in {**steps, "admin": trial.admin}.items():
                    yield Finding(step, "ok", take())
        except (Refusal, OSError, subprocess.SubprocessError, httpx2.HTTPError) as error:
            yield Finding(step, "failed", one_line(getattr(error, "message", str(error)), 400), _REMEDY)


class _Trial:
    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / "project" / "hello.py"
        self._environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("REPOMCP_", "GIT_"))
        }
        self._environment |= {"REPOMCP_HOME": str(folder / "state"), "REPOMCP_APPROVAL_WAIT_S": "0"}
        self._origin, self._workspace = "", {"workspace_token": ""}
        self._client = Connection(lambda: self._origin, "Self-test", folder / "client.json")

    @contextmanager
    def serving(self) -> Iterator[None]:
        self._file.parent.mkdir()
        self._file.write_text(_BEFORE)
        self._run(git_program(), "init", "--quiet", "project")
        self._owner("repo", "add", "project", "--policy", "coding")
        command = own_module("repomcp_site", "up", "--port", "0", "--admin-port", "0", "--no-browser")
        with (
            (log := self._folder / "up.log").open("wb") as output,
            subprocess.Popen(command, stdout=output, stderr=output, env=self._environment, cwd=self._folder) as server,
        ):
            try:
                deadline = time.monotonic() + _PATIENCE_S
                while not (found := re.search(r"(http://\S+)/mcp", said := log.read_text(errors="replace"))):
                    _require(server.poll() is None and time.monotonic() < deadline, f"It did not start: {said[-300:]}")
                    time.sleep(0.05)
                self._origin = found[1]
                yield
            finally:
                server.terminate()

    def sign_in(self) -> str:
        try:
            self._client.sign_in()
        except Pending as pending:
            self._owner("approval", "approve", pending.approval_code, "--role", "developer")
            self._client.sign_in()
            return "A client registered, waited for approval and got a token."
        raise Refusal(Code.INTERNAL, "A client got a token without approval.")

    def read(self) -> str:
        self._workspace["workspace_token"] = self._open()["workspace_token"]
        _require(_BEFORE.strip() in self._read(), "The file's text did not come back.")
        return "It read a file."

    def edit(self) -> str:
        request = self._open(mode="code", reason="Self-test")
        self._owner("approval", "approve", request["approval_code"], "--bind-task")
        self._workspace["workspace_token"] = self._open(mode="code", reason="Self-test")["workspace_token"]
        change = {
            "old_text": _BEFORE,
            "new_text": _AFTER,
            "expected_sha256": re.findall(r"sha256 (\w+)", self._read())[0],
        }
        self._call("edit_file", **self._workspace, path=self._file.name, request_id="edit", **change)
        _require(self._file.read_text() == _AFTER, "The file did not change.")
        return "It asked to write, and changed the file."

    def undo(self) -> str:
        self._call("undo", **self._workspace, request_id="undo")
        _require(self._file.read_text() == _BEFORE, "The file was not restored.")
        return "It restored the file."

    def admin(self) -> str:
        with httpx2.Client(trust_env=False, verify=False, follow_redirects=True, timeout=_PATIENCE_S) as browser:
            home = browser.get(self._owner("open", "--print")["url"])
            files = re.findall(r'(?:href|src)="(/[^"]+/static/[^"]+)"', home.text)
            _require(home.is_success and "Self-test" in home.text and bool(files), "The home page did not load.")
            missing = [name for name in files if not browser.get(home.url.join(name)).is_success]
        _require(not missing, f"{len(missing)} of its styles and scripts are missing.")
        return f"The admin loads, with its {len(files)} styles and scripts."

    def _open(self, **arguments: str) -> Any:
        return json.loads(self._call("workspace_open", repository="project", **arguments))

    def _read(self) -> str:
        return self._call("read_file", **self._workspace, path=self._file.name)

    def _call(self, tool: str, /, **arguments: str) -> str:
        answer = self._client.request("tools/call", {"name": tool, "arguments": arguments})
        _require("result" in answer and not answer["result"].get("isError"), f"{tool} gave {json.dumps(answer)}")
        return str(answer["result"]["content"][0]["text"])

    def _owner(self, *arguments: str) -> Any:
        return json.loads(self._run(*own_module("repomcp_site", *arguments, "--json")))

    def _run(self, *command: str) -> str:
        done = subprocess.run(
            command, capture_output=True, text=True, env=self._environment, cwd=self._folder, timeout=_PATIENCE_S
        )
        _require(done.returncode == 0, done.stderr.strip().rpartition("\n")[2])
        return done.stdout


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise Refusal(Code.INTERNAL, problem)
