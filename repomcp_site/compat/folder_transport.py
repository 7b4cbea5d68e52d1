"""The embedded broker: Kombu's filesystem transport, made lossless and quick to wake."""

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


class Channel(filesystem.Channel):  # type: ignore[misc]
    supports_fanout = False

    def _put(self, queue: str, payload: Any, **options: Any) -> None:
        # The stock transport lets a reader take a file that is still empty.
        name = f"{time.time_ns()}_{uuid.uuid4().hex}.{queue}.msg"
        write_durably(self._folder / name, dumps(payload).encode(), sync=False)
        with suppress(OSError):
            bell = os.open(self._folder / "bell", os.O_WRONLY | os.O_NONBLOCK)
            with open(bell, "wb", buffering=0) as file:
                file.write(b".")

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        with suppress(BlockingIOError):
            os.read(self._bell, 1 << 16)
        for path in sorted(self._folder.glob(f"*.{queue}.msg")):
            with suppress(FileNotFoundError, ValueError):
                data = path.read_bytes()
                # Of two workers, the one that removes it has it.
                path.unlink()
                return loads(data)
        select.select([self._bell], [], [], 0.5)
        raise Empty

    @property
    def _folder(self) -> Path:
        return Path(self.data_folder_in)

    @cached_property
    def _bell(self) -> int:
        with suppress(FileExistsError):
            os.mkfifo(self._folder / "bell", 0o600)
        return os.open(self._folder / "bell", os.O_RDWR | os.O_NONBLOCK)


class Transport(filesystem.Transport):  # type: ignore[misc]
    Channel = Channel
    polling_interval = None
