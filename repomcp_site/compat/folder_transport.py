"""The embedded Celery broker: Kombu's filesystem transport, changed to lose no message and to deliver at once."""

import os
import select
import time
import uuid
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from queue import Empty
from typing import Any

from kombu.transport import filesystem
from kombu.utils.json import dumps, loads

from repos.system.durable import write_durably

# A named pipe in the broker's folder. Writing to it wakes a worker that is waiting for a message.
_WAKEUP_PIPE = "bell"
_PIPE_READ_BYTES = 64 * 1024
_MAX_WAIT_S = 0.5


class Channel(filesystem.Channel):  # type: ignore[misc]
    """A Kombu channel that queues each message as a file in a folder, and delivers the oldest first."""

    supports_fanout = False

    def _put(self, queue: str, payload: Any, **options: Any) -> None:
        """Writes a message's file atomically, so that no worker takes it half written, and wakes a waiting worker."""
        name = f"{time.time_ns()}_{uuid.uuid4().hex}.{queue}.msg"
        write_durably(self._folder / name, dumps(payload).encode(), sync=False)
        self._wake_worker()

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        """Takes the oldest message. If there is none, waits briefly for a wake-up, then raises Empty.

        Kombu would sleep for a fixed interval between polls, which delays the start of every job.
        """
        # The pipe is emptied before the folder is listed, so a wake-up during the listing isn't lost.
        with suppress(BlockingIOError):
            os.read(self._wakeup_pipe, _PIPE_READ_BYTES)
        for path in sorted(self._folder.glob(f"*.{queue}.msg")):
            with suppress(FileNotFoundError, ValueError):
                data = path.read_bytes()
                # If two workers read the same file, only one of them succeeds in deleting it.
                path.unlink()
                return loads(data)
        select.select([self._wakeup_pipe], [], [], _MAX_WAIT_S)
        raise Empty

    def _wake_worker(self) -> None:
        # This fails if no worker is running or the pipe is full. Then no wake-up is needed.
        with suppress(OSError):
            descriptor = os.open(self._folder / _WAKEUP_PIPE, os.O_WRONLY | os.O_NONBLOCK)
            with open(descriptor, "wb", buffering=0) as pipe:
                pipe.write(b".")

    @property
    def _folder(self) -> Path:
        return Path(self.data_folder_in)

    @cached_property
    def _wakeup_pipe(self) -> int:
        with suppress(FileExistsError):
            os.mkfifo(self._folder / _WAKEUP_PIPE, 0o600)
        return os.open(self._folder / _WAKEUP_PIPE, os.O_RDWR | os.O_NONBLOCK)


class Transport(filesystem.Transport):  # type: ignore[misc]
    Channel = Channel
    # Channel._get does the waiting, so Kombu must not sleep between polls.
    polling_interval = None
