import os
import plistlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from django.conf import settings

from policies.refusal import Refusal
from repomcp_site.service.manager import Manager, control

LABEL = "local.repomcp"


class Launchd(Manager):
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
                "StandardOutPath": self.where_output_goes(),
                "StandardErrorPath": self.where_output_goes(),
            }
        )

    def enable(self) -> None:
        control("launchctl", "enable", _target())

    def disable(self) -> None:
        self.stop()

    def start(self) -> None:
        if self._described():
            control("launchctl", "kickstart", _target())
        else:
            control("launchctl", "bootstrap", _target().rpartition("/")[0], str(self.file))

    def stop(self) -> None:
        if self._described():
            control("launchctl", "bootout", _target())

    def is_running(self) -> bool:
        return "state = running" in self._described()

    def where_output_goes(self) -> str:
        return str(settings.STATE_DIR / "service.log")

    def _described(self) -> str:
        """Empty unless it is loaded."""
        with suppress(Refusal):
            return control("launchctl", "print", _target())
        return ""


def _target() -> str:
    return f"gui/{os.getuid()}/{LABEL}"
