"""When a file came to exist, which renaming it or writing to it does not change."""

import ctypes
import os
import struct

_HERE, _NO_FOLLOW, _BIRTH_TIME = -100, 0x100, 0x800
_BIRTH_OFFSET = 80
_statx = getattr(ctypes.CDLL(None), "statx", None)


def creation_time(path: str) -> float:
    """Where the filesystem does not say, the last write stands in."""
    answer = ctypes.create_string_buffer(256)
    answered = _statx is not None and _statx(_HERE, os.fsencode(path), _NO_FOLLOW, _BIRTH_TIME, answer) == 0
    if answered and struct.unpack_from("I", answer)[0] & _BIRTH_TIME:
        seconds, nanoseconds = struct.unpack_from("qI", answer, _BIRTH_OFFSET)
        return float(seconds + nanoseconds / 1e9)
    status = os.lstat(path)
    return float(getattr(status, "st_birthtime", status.st_mtime))
