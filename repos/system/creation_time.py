"""Reads a file's creation time, which neither a rename nor a write changes."""

import ctypes
import os
import struct

# On Linux, os.stat lacks the creation time, so this calls statx(2). The constants are from its headers.
_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_STATX_BTIME = 0x800
_STATX_STRUCT_BYTES = 256
_STX_BTIME_OFFSET = 80

_statx = getattr(ctypes.CDLL(None), "statx", None)


def creation_time(path: str) -> float:
    """Returns when the file was created, as a Unix time. If the filesystem doesn't say, returns its last write."""
    birth_time = _statx_birth_time(path)
    if birth_time is not None:
        return birth_time
    status = os.lstat(path)
    return float(getattr(status, "st_birthtime", status.st_mtime))


def _statx_birth_time(path: str) -> float | None:
    if _statx is None:
        return None
    buffer = ctypes.create_string_buffer(_STATX_STRUCT_BYTES)
    if _statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, buffer) != 0:
        return None
    (filled_fields,) = struct.unpack_from("I", buffer)
    if not filled_fields & _STATX_BTIME:
        return None
    seconds, nanoseconds = struct.unpack_from("qI", buffer, _STX_BTIME_OFFSET)
    return float(seconds + nanoseconds / 1e9)
