"""A number that changes whenever a file does."""

import os
import time
from collections.abc import Iterable

TOO_RECENT = 0
_MISSING = 1

_SECOND = 1_000_000_000
_CLOCK_TICK = 20_000_000


def signature(status: os.stat_result, *, now: int | None = None) -> int:
    """UNSETTLED for a file so fresh that another write could still get the same time stamp."""
    changed = status.st_ctime_ns
    if abs((now or time.time_ns()) - changed) < (_CLOCK_TICK if changed % _SECOND else 2 * _SECOND):
        return TOO_RECENT
    return hash((status.st_ino, status.st_size, status.st_mtime_ns, changed)) | 2


def signature_of(paths: Iterable[str]) -> tuple[int, ...] | None:
    """One cache key for several files, or None while any of them is unsettled."""
    signatures = tuple(map(_signature_at, paths))
    return None if TOO_RECENT in signatures else signatures


def _signature_at(path: str) -> int:
    try:
        return signature(os.stat(path))
    except OSError:
        return _MISSING
