"""A job's output: masked before it reaches the disk, and bounded, with its head and tail kept.

It lies in segments, each named after its offset in the whole output, so a cursor is just an offset.
"""

import codecs
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings

from policies.rules.document import MIB
from policies.rules.masking import replace_spans, secret_spans

_HEAD_BYTES = 2 * MIB - 64 * 1024
_SEGMENT_BYTES = MIB
# Masking looks back this far, so that it knows a secret which began in an earlier write.
_CONTEXT = 16 * 1024
_FLUSH_EVERY_S = 0.1
_HALF_LINE_AFTER_S = 0.5


def job_folder(job_id: str) -> Path:
    return Path(settings.STATE_DIR) / "jobs" / job_id


class LogWriter:
    def __init__(self, folder: Path) -> None:
        self.offset = 0
        self._folder, self._segment = folder, 0
        self._pending, self._context = bytearray(), ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._flushed_at = self._heard_at = time.monotonic()

    def write(self, data: bytes) -> None:
        now = time.monotonic()
        self._pending += data
        self._heard_at = now if data else self._heard_at
        flooded = len(self._pending) > 2 * _SEGMENT_BYTES
        if flooded and self.offset >= _HEAD_BYTES:
            self._drop(len(self._pending) - _SEGMENT_BYTES)
        elif flooded or (self._pending and now - self._flushed_at > _FLUSH_EVERY_S):
            # Half a line may end in half a secret, which masking would not know.
            whole = now - self._heard_at > _HALF_LINE_AFTER_S
            lines = max(self._pending.rfind(b"\n") + 1, len(self._pending) - _CONTEXT)
            self._emit(len(self._pending) if whole else lines)

    def flush(self) -> None:
        self._emit(len(self._pending))

    def _drop(self, count: int) -> None:
        self._context = self._pending[count - _CONTEXT : count].decode(errors="replace")
        del self._pending[:count]
        self._decoder.reset()
        self._segment = self.offset = self.offset + count

    def _emit(self, count: int) -> None:
        self._flushed_at = time.monotonic()
        start, text = len(self._context), self._context + self._decoder.decode(self._pending[:count])
        del self._pending[:count]
        ahead = self._pending.decode(errors="replace")
        spans = [
            (max(a, start), min(b, len(text))) for a, b in secret_spans(text + ahead) if b > start and a < len(text)
        ]
        self._context = text[-_CONTEXT:]
        # A full disk costs the job its log, not its life.
        with suppress(OSError):
            self._store(replace_spans(text, spans)[start:].encode())

    def _store(self, data: bytes) -> None:
        while data:
            room = self._segment + (_SEGMENT_BYTES if self._segment else _HEAD_BYTES) - self.offset
            if room <= 0:
                self._segment = self.offset
                continue
            with (self._folder / f"{self._segment}.log").open("ab") as file:
                self.offset += file.write(data[:room])
            data = data[room:]
            for start, _ in _segments(self._folder)[1:-2] if self._segment else ():
                (self._folder / f"{start}.log").unlink()


@dataclass(frozen=True)
class LogPage:
    text: str
    next: int
    end: int


def read_log(job_id: str, offset: int, size: int) -> LogPage:
    folder, data, note = job_folder(job_id), b"", ""
    segments = _segments(folder)
    for start, end in segments:
        if end > offset and len(data) < size and not (data and start > offset):
            if start > offset:
                note, offset = f"\n[cut: {start - offset:,} bytes of output were dropped here]\n", start
            with suppress(FileNotFoundError), (folder / f"{start}.log").open("rb") as file:
                data += (piece := os.pread(file.fileno(), min(size - len(data), end - offset), offset - start))
                offset += len(piece)
    text, used = codecs.utf_8_decode(data, "replace", len(data) < size)
    return LogPage(note + text, offset - (len(data) - used), segments[-1][1] if segments else 0)


def read_ending(job_id: str, size: int, *, start: int = 0, end: int | None = None) -> str:
    """The last of the output, or of a part of it."""
    end = read_log(job_id, 0, 0).end if end is None else end
    first = max(start, end - size)
    text = read_log(job_id, first, end - first).text
    return f"[cut: {first - start:,} earlier bytes]\n{text}" if first > start else text


def _segments(folder: Path) -> list[tuple[int, int]]:
    found = []
    for path in folder.glob("*.log"):
        with suppress(FileNotFoundError):
            found.append((int(path.stem), int(path.stem) + path.stat().st_size))
    return sorted(found)
