"""Writes repomcp's own files atomically."""

import os
import tempfile
from pathlib import Path


def write_durably(path: Path, data: bytes, *, sync: bool = True) -> None:
    """Writes an owner-only file, whole or not at all. With `sync`, it is on the disk when this returns."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, temporary = tempfile.mkstemp(dir=path.parent, prefix=".writing-")
    try:
        with open(handle, "wb") as file:
            file.write(data)
            file.flush()
            if sync:
                os.fsync(handle)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
    if sync:
        sync_path(path.parent)


def sync_path(path: Path) -> None:
    """Flushes a file's content, or a folder's entries, to the disk."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
