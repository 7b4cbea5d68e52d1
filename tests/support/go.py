"""Runs `go` as its caller does, and plays the model."""

import atexit
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from repomcp_site.install.runtime import command_line
from sessions.models import Grant, Session, Workspace
from tests.support.agents import Space
from tests.support.programs import eventually
from tests.support.servers import user_environment

# The real command, which kills itself just before or after it saves a phase. Its first argument is like "after waiting".
_KILLED_AT = """
import os, signal, sys, django
os.environ["DJANGO_SETTINGS_MODULE"] = "repomcp_site.settings"
django.setup()
from django.db import transaction
from repomcp_site.cli.main import main
from sessions.models import Run

moment, _, phase = sys.argv.pop(1).partition(" ")
real_update = Run.update

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def update(run, **values):
    if values.get("phase") == phase and moment == "before":
        die()
    real_update(run, **values)
    if values.get("phase") == phase:
        transaction.on_commit(die)

Run.update = update
main()
"""


class Ended(NamedTuple):
    status: int
    result: dict | None


class Go:
    """A `repomcp go` process."""

    def __init__(self, *arguments, killed_at=None, environment=None):
        self._stderr = tempfile.NamedTemporaryFile()  # noqa: SIM115
        start = [sys.executable, "-P", "-c", _KILLED_AT, killed_at] if killed_at else command_line()
        self.process = subprocess.Popen(
            [*start, "go", *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            env={**(environment or user_environment()), "REPOMCP_HOME": os.environ["REPOMCP_HOME"]},
        )
        # A test that fails must not leave it waiting.
        atexit.register(self.process.terminate)

    @property
    def said(self):
        """Its standard error so far."""
        return Path(self._stderr.name).read_text()

    def wait_until_waiting(self):
        eventually(lambda: "Waiting up to" in self.said or self.process.poll() is not None, 60)
        assert "Waiting up to" in self.said, self.said
        return self

    def end(self):
        """Waits for the process, and returns its exit status and JSON result."""
        output, _ = self.process.communicate(timeout=120)
        assert "Traceback" not in self.said, self.said
        assert output.count(b"\n") <= 1, self.said
        return Ended(self.process.returncode, json.loads(output) if output else None)


def request(request_id, repo, kind, folder, text="Look at it."):
    """Writes a prompt file, and returns the arguments of `go` for a new run."""
    (folder / "prompt.md").write_text(text)
    return [
        "--request-id",
        request_id,
        "--repository",
        repo.name,
        "--kind",
        kind,
        "--prompt-file",
        folder / "prompt.md",
    ]


def opening_in(prompt):
    """Returns the arguments of workspace_open that a run's prompt gives."""
    [line] = re.findall(r'^\{"repository".*\}$', prompt, re.MULTILINE)
    return json.loads(line)


def openings_in(said):
    """Returns the arguments of workspace_open for each attempt, in the attempts' order."""
    lines = re.findall(r'^\{"repository".*\}$', said, re.MULTILINE)
    return sorted(map(json.loads, lines), key=lambda opening: opening["task"])


def do_the_job(agent, opening, summary="All is well."):
    """Acts as the model: opens the workspace, edits a.py in a code run, and calls finish."""
    space = Space(agent, agent.call("workspace_open", **opening).json)
    if opening["mode"] in ("code", "draft"):
        assert space.edit("a.py", "one", "two").ok
    assert space.finish(outcome="ship" if opening["mode"] == "review" else "completed", summary_markdown=summary).ok
    return space


def live_access(repo):
    """Returns the grants, link sessions and code workspaces that still reach this repository."""
    links = Session.objects.active().filter(only_repository=repo.record)
    writers = Workspace.objects.live().filter(repository=repo.record, mode__in=("code", "draft"))
    return [*Grant.objects.usable().filter(task__repository=repo.record), *links, *writers]


def on_a_branch(repo):
    """Makes a commit to review on a new branch, and returns its id."""
    repo.git("switch", "-qc", "feature")
    return repo.commit({"b.py": "added = True\n"})
