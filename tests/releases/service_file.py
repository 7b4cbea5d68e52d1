"""Saves the systemd unit that a release writes, and reads a saved one back as a command."""

import os
import shlex
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from repomcp_site.service.systemd import Systemd
from tests.support.servers import cli

_FILE = "repomcp.service"


def save_service_file(state, release):
    """Writes the unit, with /VENV and /STATE in place of this machine's folders."""
    with TemporaryDirectory() as home:
        environment = {"HOME": home, "PATH": "/usr/bin:/bin", "REPOMCP_HOME": str(state), "REPOMCP_MAX_JOBS": "2"}
        with (
            mock.patch.dict(os.environ, environment, clear=True),
            mock.patch("repomcp_site.service.systemd._systemctl", return_value="active"),
            mock.patch("repomcp_site.cli.service._START_TIMEOUT_S", 0),
        ):
            cli("service", "install", "--port", 0, "--admin-port", 0)
            unit = Path(Systemd().file).read_text()
    (release / _FILE).write_text(unit.replace(sys.prefix, "/VENV").replace(str(state), "/STATE"))


def service_command(release, state):
    """Returns the command that systemd would run for the saved unit, with no variable but the unit's own."""
    unit = (release / _FILE).read_text().replace("/VENV", sys.prefix).replace("/STATE", str(state))
    settings = [line.partition("=") for line in unit.splitlines()]
    variables = [word for name, _, value in settings if name == "Environment" for word in shlex.split(value)]
    [program] = [shlex.split(value) for name, _, value in settings if name == "ExecStart"]
    if url := os.environ["REPOMCP_DATABASE_URL"]:
        variables.append(f"REPOMCP_DATABASE_URL={url}")
    return ["env", "-i", *variables, *program]
