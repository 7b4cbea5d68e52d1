"""A child process that is started again when it dies."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from django.conf import settings

_STEADY_S = 10
_LONGEST_PAUSE_S = 15

logger = logging.getLogger(__name__)


def own_module(module: str, *arguments: str) -> list[str]:
    # Without -P, Python would import from the working directory.
    return [sys.executable, "-P", "-m", module, *arguments]


def own_environment() -> dict[str, str]:
    """Without the tunnel's key, which only the tunnel needs."""
    inherited = {name: value for name, value in os.environ.items() if name != "CONTROL_PLANE_API_KEY"}
    return {**inherited, "REPOMCP_HOME": str(settings.STATE_DIR)}


@dataclass
class Child:
    name: str
    # Asked at each start.
    command: Callable[[], Sequence[str]]
    environment: Mapping[str, str] = field(default_factory=own_environment, repr=False)
    handles: Sequence[int] = ()
    starts: int = 0
    process: "subprocess.Popen[bytes] | None" = None
    _started_at: float = 0
    _next_start: float = 0
    _pause_s: float = 0

    @property
    def alive(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def keep_running(self) -> None:
        if self.process and not self.alive:
            logger.warning("%s ended with status %s. Starting it again.", self.name, self.process.returncode)
            self.wait(0)
            steady = time.monotonic() - self._started_at > _STEADY_S
            self._pause_s = 0 if steady else min(2 * self._pause_s + 0.1, _LONGEST_PAUSE_S)
            self._next_start = time.monotonic() + self._pause_s
        if self.process is None and time.monotonic() >= self._next_start:
            self._start()

    def ask_to_stop(self) -> None:
        if self.process and self.process.stdin:
            self.process.stdin.close()

    def wait(self, seconds: float) -> None:
        if self.process:
            self.ask_to_stop()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None

    def _start(self) -> None:
        self.starts, self._started_at = self.starts + 1, time.monotonic()
        self.process = subprocess.Popen(
            self.command(),
            stdin=subprocess.PIPE,
            stdout=sys.stderr,
            env=self.environment,
            cwd=settings.STATE_DIR,
            pass_fds=self.handles,
            start_new_session=True,
        )
