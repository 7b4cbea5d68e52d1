"""What systemd and launchd have in common."""

import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from django.conf import settings

from policies.base.text import one_line
from policies.refusal import Code, Refusal
from repomcp_site.tunnels.program import GATEWAY_VARIABLES

# A service starts with next to no environment, and jobs, forges and tunnels need these.
_KEPT = ("PATH", "LANG", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", *GATEWAY_VARIABLES)


class Manager(ABC):
    @property
    @abstractmethod
    def file(self) -> Path: ...

    @abstractmethod
    def definition(self, command: Sequence[str], environment: Mapping[str, str]) -> bytes: ...

    @abstractmethod
    def enable(self) -> None: ...

    @abstractmethod
    def disable(self) -> None: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def is_running(self) -> bool: ...

    @abstractmethod
    def where_output_goes(self) -> str: ...


def service_environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name.upper() in _KEPT or name.startswith("REPOMCP_")}
    return {**kept, "REPOMCP_HOME": str(settings.STATE_DIR)}


def control(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        problem = f"{command[0]} is missing or does not answer."
    else:
        if done.returncode == 0:
            return done.stdout
        problem = f"{command[0]} failed ({one_line(done.stderr.strip(), 200) or done.returncode})."
    raise Refusal(Code.UNAVAILABLE, f"{problem} A service needs a login session that has it; `up` works without.")
