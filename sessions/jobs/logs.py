"""Stores a job's output: masked before it reaches the disk, and limited to its head and its tail.

It is kept in segments, each named after its offset in the whole output, so a cursor is just an offset.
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
# Masking looks back this far, to recognise a secret that began in an earlier write.
_CONTEXT = 16 * 1024
_FLUSH_EVERY_S = 0.1
_HALF_LINE_AFTER_S = 0.5


def job_folder(job_id: str) -> Path:
    return Path(settings.STATE_DIR) / "jobs" / job_id


class LogWriter:
    """Stores a job's output with secrets masked, and drops the middle of a long one.

    `offset` is the length of the whole output so far.
    """

    def __init__(self, folder: Path) -> None:
        self.offset = 0
        self._folder = folder
        self._segment_start = 0
        self._pending = bytearray()
        self._context = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._flushed_at = time.monotonic()
        self._last_output_at = time.monotonic()

    def write(self, data: bytes) -> None:
        """Buffers output, and stores it from time to time. Call it with b"" while the job is silent."""
        now = time.monotonic()
        self._pending += data
        if data:
            self._last_output_at = now
        is_flooded = len(self._pending) > 2 * _SEGMENT_BYTES
        if is_flooded and self.offset >= _HEAD_BYTES:
            self._drop(len(self._pending) - _SEGMENT_BYTES)
        elif is_flooded or (self._pending and now - self._flushed_at > _FLUSH_EVERY_S):
            self._emit(self._length_safe_to_emit(now))

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def flush(self) -> None:
        self._emit(len(self._pending))

    def _length_safe_to_emit(self, now: float) -> int:
        """Returns how many pending bytes can be stored now.

        An unfinished line is held back for a while: it may end in half a secret, which masking would miss.
        """
        if now - self._last_output_at > _HALF_LINE_AFTER_S:
            return len(self._pending)
        return max(self._pending.rfind(b"\n") + 1, len(self._pending) - _CONTEXT)

    def _drop(self, count: int) -> None:
        self._context = self._pending[count - _CONTEXT : count].decode(errors="replace")
        del self._pending[:count]
        self._decoder.reset()
        self.offset += count
        self._segment_start = self.offset

    def _emit(self, count: int) -> None:
        """Masks and stores the first `count` pending bytes. The text before and after them helps to find secrets."""
        self._flushed_at = time.monotonic()
        new_from = len(self._context)
        text = self._context + self._decoder.decode(self._pending[:count])
        del self._pending[:count]
        spans = [
            (max(start, new_from), min(end, len(text)))
            for start, end in secret_spans(text + self._pending.decode(errors="replace"))
            if end > new_from and start < len(text)
        ]
        self._context = text[-_CONTEXT:]
        # If the disk is full, the output is lost but the job goes on.
        with suppress(OSError):
            self._store(replace_spans(text, spans)[new_from:].encode())

    def _store(self, data: bytes) -> None:
        while data:
            is_head = self._segment_start == 0
            room = self._segment_start + (_HEAD_BYTES if is_head else _SEGMENT_BYTES) - self.offset
            if room <= 0:
                self._segment_start = self.offset
                continue
            with (self._folder / f"{self._segment_start}.log").open("ab") as file:
                self.offset += file.write(data[:room])
            data = data[room:]
            if not is_head:
                self._remove_middle_segments()

    def _remove_middle_segments(self) -> None:
        for start, _ in _segments(self._folder)[1:-2]:
            (self._folder / f"{start}.log").unlink()


@dataclass(frozen=True)
class LogPage:
    """A piece of output. `next` is the offset after it, and `end` is the length of the whole output."""

    text: str
    next: int
    end: int


def read_log(job_id: str, offset: int, size: int) -> LogPage:
    """Reads up to `size` bytes from the offset. A page ends where output was dropped, and the next one says so."""
    folder = job_folder(job_id)
    segments = _segments(folder)
    data = b""
    note = ""
    for start, end in segments:
        if end <= offset:
            continue
        if len(data) >= size or (data and start > offset):
            break
        if start > offset:
            note = f"\n[cut: {start - offset:,} bytes of output were dropped here]\n"
            offset = start
        with suppress(FileNotFoundError), (folder / f"{start}.log").open("rb") as file:
            piece = os.pread(file.fileno(), min(size - len(data), end - offset), offset - start)
            data += piece
            offset += len(piece)
    # A full page may end in the middle of a character, which is left for the next page.
    text, used = codecs.utf_8_decode(data, "replace", len(data) < size)
    _, total = segments[-1] if segments else (0, 0)
    return LogPage(note + text, offset - (len(data) - used), total)


def read_all(job_id: str) -> str:
    """Returns all the output that was kept, with a note wherever some was dropped."""
    pages = [read_log(job_id, 0, _SEGMENT_BYTES)]
    end = pages[0].end
    while pages[-1].text and pages[-1].next < end:
        pages.append(read_log(job_id, pages[-1].next, _SEGMENT_BYTES))
    return "".join(page.text for page in pages)


def read_ending(job_id: str, size: int, *, start: int = 0, end: int | None = None) -> str:
    """Returns the last `size` bytes of the output, or of the part from `start` to `end`."""
    end = read_log(job_id, 0, 0).end if end is None else end
    first = max(start, end - size)
    text = read_log(job_id, first, end - first).text
    if first == start:
        return text
    partial_line, _, whole_lines = text.partition("\n")
    if whole_lines.strip() and len(partial_line) < len(whole_lines):
        first += len(partial_line.encode()) + 1
        text = whole_lines
    return f"[cut: {first - start:,} earlier bytes]\n{text}"


def _segments(folder: Path) -> list[tuple[int, int]]:
    """Returns the start and end offset of each stored segment, in order."""
    segments = []
    for path in folder.glob("*.log"):
        with suppress(FileNotFoundError):
            segments.append((int(path.stem), int(path.stem) + path.stat().st_size))
    return sorted(segments)
