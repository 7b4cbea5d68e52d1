"""Looks at this machine and this state folder, and changes nothing."""

import os
import re
import shlex
import shutil
import socket
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from django.conf import settings
from django.db import DatabaseError

from policies.refusal import Refusal
from repomcp_site.install.runtime import (
    DEFAULT_ADMIN_PORT,
    DEFAULT_PORT,
    Runtime,
    command_name,
    last_runtime,
    running_server,
)
from repomcp_site.maintenance.health import tunnel_health
from repomcp_site.tunnels.monitor import PROGRAMS
from repomcp_site.worker.running import worker_is_running
from repos.git.program import git_program
from repos.models import Repository
from repos.sandbox.choice import sandbox_problem
from repos.system.programs import run_program

_OLDEST_GIT = (2, 31)
_HELPERS = {
    "rg": ("Without it, a search that the index can't narrow is slower.", "Install ripgrep."),
    "gh": ("Without it, GitHub's status is unknown.", "Install the GitHub CLI, then run: gh auth login"),
    "glab": ("Without it, GitLab's status is unknown.", "Install the GitLab CLI, then run: glab auth login"),
}


@dataclass(frozen=True)
class Finding:
    """A warning is about something that repomcp can do without."""

    check: str
    state: Literal["ok", "warning", "failed"]
    detail: str
    remedy: str = ""


def examine() -> Iterator[Finding]:
    runtime = running_server()
    yield _git()
    yield _ports(runtime)
    yield _state_folder()
    yield from _missing_checkouts()
    yield _worker(runtime)
    yield _sandbox()
    yield from map(_helper, _HELPERS)
    yield _tunnel(runtime)


def _git() -> Finding:
    try:
        said = run_program([git_program(), "--version"], timeout_s=10, limit=4096).output.decode(errors="replace")
    except (Refusal, OSError):
        said = ""
    found = re.search(r"(\d+)\.(\d+)", said)
    if found and (int(found[1]), int(found[2])) >= _OLDEST_GIT:
        return Finding("git", "ok", said.strip())
    remedy = f"Install Git {'.'.join(map(str, _OLDEST_GIT))} or later."
    return Finding("git", "failed", f"{said.strip()} is too old." if found else "Git does not run.", remedy)


def _ports(runtime: Runtime | None) -> Finding:
    if runtime:
        return Finding("ports", "ok", f"The server listens on {runtime.port} and {runtime.admin_port}.")
    for flag, port in (("--port", DEFAULT_PORT), ("--admin-port", DEFAULT_ADMIN_PORT)):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            return Finding("ports", "warning", f"Another program has port {port}.", f"Stop it, or give up {flag}.")
    return Finding("ports", "ok", f"{DEFAULT_PORT} and {DEFAULT_ADMIN_PORT} are free.")


def _state_folder() -> Finding:
    folder = Path(settings.STATE_DIR)
    status, shown = folder.stat(), shlex.quote(str(folder))
    if status.st_uid != os.geteuid():
        return Finding("state folder", "failed", f"{folder} is another user's.", f"Run: sudo chown -R $USER {shown}")
    if stat.S_IMODE(status.st_mode) != 0o700:
        mode = f"{folder} has mode {stat.S_IMODE(status.st_mode):o}, and it holds the keys."
        return Finding("state folder", "failed", mode, f"Run: chmod 700 {shown}")
    return Finding("state folder", "ok", f"{folder} is yours alone.")


def _missing_checkouts() -> Iterator[Finding]:
    # The database may have no tables yet.
    with suppress(DatabaseError):
        for each in Repository.objects.filter(enabled=True):
            if not each.location.is_there():
                remedy = f"Move it back, or run: {command_name()} repo remove {each.name}"
                yield Finding("checkout", "warning", f"{each.name} is no longer at {each.path}.", remedy)


def _worker(runtime: Runtime | None) -> Finding:
    if worker_is_running():
        return Finding("worker", "ok", "It is running.")
    if runtime:
        return Finding("worker", "failed", "It is down.", f"Read {settings.STATE_DIR / 'server.log'}, and restart.")
    return Finding("worker", "warning", "The server is not running.", f"Start it with: {command_name()} up")


def _sandbox() -> Finding:
    if problem := sandbox_problem():
        return Finding("sandbox", "warning", "None works, so commands and checks are refused.", problem)
    return Finding("sandbox", "ok", "It starts.")


def _helper(name: str) -> Finding:
    if found := shutil.which(name):
        return Finding(name, "ok", found)
    return Finding(name, "warning", f"Not on the PATH. {_HELPERS[name][0]}", _HELPERS[name][1])


def _tunnel(runtime: Runtime | None) -> Finding:
    if runtime and runtime.tunnel_port:
        part = tunnel_health(runtime)
        if runtime.working_tunnel_url:
            return Finding("tunnel", "ok", part.detail)
        return Finding("tunnel", "failed", f"It is {part.state}.", part.detail)
    last = PROGRAMS.get(last_runtime().tunnel)
    if last and not shutil.which(last.name):
        return Finding("tunnel", "warning", f"{last.name}, which you used last, is not on the PATH.", last.installing)
    present = " and ".join(each.name for each in PROGRAMS.values() if shutil.which(each.name))
    about = f"Installed: {present}." if present else "Only ChatGPT needs one: cloudflared or tunnel-client."
    return Finding("tunnel", "ok", f"None is on. {about}")
