"""Runs the server as a launchd agent, on macOS."""

import os
import plistlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from django.conf import settings

from policies.refusal import Refusal
from repomcp_site.service.manager import ServiceManager, run_manager

LABEL = "local.repomcp"


class Launchd(ServiceManager):
    @property
    def file(self) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{LABEL}.plist"

    def definition(self, command: Sequence[str], environment: Mapping[str, str]) -> bytes:
        return plistlib.dumps(
            {
                "Label": LABEL,
                "ProgramArguments": list(command),
                "EnvironmentVariables": dict(environment),
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                "StandardOutPath": self.log_location(),
                "StandardErrorPath": self.log_location(),
            }
        )

    def enable(self) -> None:
        _launchctl("enable", _service_target())

    def disable(self) -> None:
        self.stop()

    def start(self) -> None:
        if _describe_service():
            _launchctl("kickstart", _service_target())
        else:
            _launchctl("bootstrap", _domain(), str(self.file))

    def stop(self) -> None:
        if _describe_service():
            _launchctl("bootout", _service_target())

    def is_running(self) -> bool:
        return "state = running" in _describe_service()

    def log_location(self) -> str:
        return str(settings.STATE_DIR / "service.log")


def _describe_service() -> str:
    """Returns launchd's description of the service, or an empty string if the service is not loaded."""
    try:
        return _launchctl("print", _service_target())
    except Refusal:
        return ""


def _launchctl(*arguments: str) -> str:
    return run_manager("launchctl", *arguments)


def _domain() -> str:
    return f"gui/{os.getuid()}"


def _service_target() -> str:
    return f"{_domain()}/{LABEL}"
