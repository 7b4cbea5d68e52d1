"""Starts, monitors and stops a model's command-line program."""

import os
import shutil
import signal
import subprocess
import time
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from policies.base.text import one_line
from policies.rules.masking import mask
from repomcp_site.go.driver import Driver, Failure
from repomcp_site.install.runtime import current_or_last_runtime
from repos.sandbox.copies import remove_tree
from repos.system.durable import write_durably
from repos.system.locking import wait_for_lock
from sessions.models import Session
from sessions.runs.access import open_link

_STOP_GRACE_S = 3
_LOG_TAIL_BYTES = 1024 * 1024
# The program runs under this shell, so that a later `go` can find it. The shell writes the process group's id to the
# file named by $0. It survives TERM, and so holds the inherited lock for as long as the program runs.
_SHELL_WRAPPER = ("/bin/sh", "-c", 'trap : TERM; echo $$ > "$0"; "$@"; exit')


class Program(Driver):
    """The base class of the drivers that run a model's command-line program, such as Codex.

    The program runs in an empty folder, and reaches repomcp with a token that is limited to the run.
    """

    # The name of its executable.
    name: ClassVar[str]
    install_hint: ClassVar[str]
    outlasts_go = False
    # None when an earlier `go` started the program.
    _process: "subprocess.Popen[bytes] | None" = None

    @abstractmethod
    def arguments(self, executable: str, mcp_url: str, token: str) -> list[str]:
        """Returns the program's arguments, and may add to `self.environment`.

        The token must not be an argument, because other users can list a process's arguments.
        """

    def prepare(self, prompt: str, timeout_s: float) -> None:
        path = shutil.which(self.name)
        if path is None:
            raise Failure("DRIVER_MISSING", f"{self.name} is not on the PATH. {self.install_hint}")
        executable = os.path.abspath(path)
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("REPOMCP_")}
        write_durably(self.folder / "prompt", prompt.encode())
        (self.folder / "empty").mkdir()
        token = open_link(self.run, timeout_s)
        self._command = [executable, *self.arguments(executable, current_or_last_runtime().mcp_url, token)]

    def send(self, prompt: str) -> None:
        with (
            (self.folder / "prompt").open("rb") as prompt_file,
            self._log_path.open("wb") as log,
            (self.folder / "lock").open("a") as lock,
        ):
            wait_for_lock(lock.fileno())
            self._process = subprocess.Popen(
                [*_SHELL_WRAPPER, str(self.folder / "id"), *self._command],
                stdin=prompt_file,
                stdout=log,
                stderr=log,
                cwd=self.folder / "empty",
                env=self.environment,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        self.say(f"Started {self.name}. Its output goes to {self._log_path}")

    def require_working(self) -> None:
        if not Session.objects.active().filter(pk=self.run.link_id or "").exists():
            raise Failure("ACCESS_ENDED", "The run's session was revoked, or has expired.")
        if not self._lock_is_held() or (self._process and self._process.poll() is not None):
            _, _, last_line = self._log_tail().strip().rpartition("\n")
            last_output = one_line(mask(last_line), 300) or "nothing"
            raise Failure("NO_REPORT", f"{self.name} ended without calling finish. It last said: {last_output}")

    def close(self) -> None:
        """Stops the program, cuts its log to the last MiB with secrets masked, and removes its other files."""
        self._signal_and_wait(signal.SIGTERM)
        self._signal_and_wait(signal.SIGKILL)
        if self._log_path.exists():
            write_durably(self._log_path, mask(self._log_tail()).encode(), sync=False)
        remove_tree(self.folder)

    @property
    def folder(self) -> Path:
        """The folder for the program's temporary files."""
        return self.run.folder / "program"

    @property
    def _log_path(self) -> Path:
        return self.run.folder / f"{self.name}.log"

    def _log_tail(self) -> str:
        with suppress(FileNotFoundError), self._log_path.open("rb") as log:
            log.seek(max(self._log_path.stat().st_size - _LOG_TAIL_BYTES, 0))
            return log.read().decode(errors="replace")
        return ""

    def _signal_and_wait(self, signal_number: int) -> None:
        """Signals the program's process group if it is still running, and waits briefly for it to end.

        An earlier `go` may have started the program, so this finds it by the run's `id` and `lock` files.
        """
        deadline = time.monotonic() + _STOP_GRACE_S
        if self._lock_is_held() or (self._process and self._process.poll() is None):
            with suppress(OSError, ValueError):
                group_id = int((self.folder / "id").read_text())
                os.killpg(group_id, signal_number)
        while self._lock_is_held() and time.monotonic() < deadline:
            time.sleep(0.02)

    def _lock_is_held(self) -> bool:
        with suppress(FileNotFoundError), (self.folder / "lock").open() as lock:
            return not wait_for_lock(lock.fileno())
        return False
