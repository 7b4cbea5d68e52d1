"""Runs one command to its end, and leaves nothing of it behind, even if this process is killed."""

import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from repos.sandbox.confinement import Launch

# Standard input is a pipe that only we hold. When it closes, a watcher kills the whole group.
KEEPER = [
    "/bin/sh",
    "-c",
    'exec 3<&0 </dev/null; (trap "" TERM INT; read _ <&3; kill -KILL 0) >/dev/null 2>&1 & exec "$@" 3<&-',
    "sh",
]
_TICK_S = 0.05


@dataclass(frozen=True)
class StopRequest:
    """Why to stop, and how long the command has between TERM and KILL."""

    state: str
    grace_s: float
    reason: str = ""


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None
    stop: StopRequest | None


def run_to_end(
    launch: Launch, write: Callable[[bytes], None], should_stop: Callable[[], StopRequest | None]
) -> CommandResult:
    """`write` gets the output, and b"" as time passes. `should_stop` is asked many times a second."""
    with _Running(launch) as running:
        stop, kill_at = None, float("inf")
        while time.monotonic() < kill_at:
            chunk = running.read(_TICK_S)
            write(chunk or b"")
            # After a TERM, the command's children get their time too.
            if running.has_exited(_TICK_S if chunk is None else 0) and (chunk is None or not stop):
                break
            if wanted := should_stop():
                if stop is None:
                    running.signal(signal.SIGTERM)
                stop, kill_at = stop or wanted, min(kill_at, time.monotonic() + wanted.grace_s)
        exit_code = running.end()
        deadline = time.monotonic() + 0.5
        while time.monotonic() < deadline and (chunk := running.read(0)):
            write(chunk)
    return CommandResult(None if stop else exit_code, stop)


class _Running:
    def __init__(self, launch: Launch) -> None:
        command, self._ended = list(launch.command), False
        self._news, told = os.pipe()
        if os.path.basename(command[0]) == "bwrap":
            command[1:1] = ["--info-fd", str(told)]
        try:
            self._process = subprocess.Popen(
                [*KEEPER, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=launch.environment,
                cwd=launch.cwd,
                pass_fds=[told] if "--info-fd" in command[1:2] else [],
                start_new_session=True,
            )
        except BaseException:
            os.close(self._news)
            raise
        finally:
            os.close(told)
        assert self._process.stdout
        self._output = self._process.stdout.fileno()
        self._inner_group = 0

    def __enter__(self) -> "_Running":
        return self

    def __exit__(self, *_: object) -> None:
        self.end()
        self._process.__exit__(None, None, None)
        os.close(self._news)

    def read(self, seconds: float) -> bytes | None:
        """None at the end of the output."""
        return (os.read(self._output, 1 << 20) or None) if _is_readable(self._output, seconds) else b""

    def has_exited(self, seconds: float) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def signal(self, number: int) -> None:
        """Inside bubblewrap the command has a group of its own, and a TERM to the outer one would kill it at once."""
        if not self._inner_group and _is_readable(self._news, 0.5):
            found = re.search(rb'"child-pid": (\d+)', os.read(self._news, 4096))
            self._inner_group = int(found[1]) if found else 0
        with suppress(OSError):
            os.killpg(self._inner_group or self._process.pid, number)

    def end(self) -> int:
        if not self._ended:
            self._ended = True
            if self._process.poll() is None:
                self.signal(signal.SIGKILL)
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        code = self._process.wait()
        return code if code >= 0 else 128 - code


def _is_readable(handle: int, seconds: float) -> bool:
    poller = select.poll()
    poller.register(handle, select.POLLIN)
    return bool(poller.poll(seconds * 1000))
