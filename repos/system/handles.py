"""Opens things beneath a root one name at a time, so that no link is followed, however late it appears."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from policies.base.paths import join, nfc

FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class NotAPlainFile(OSError):
    """A link, a folder, a special file, or a file with a second name that could be anywhere."""

    def __init__(self, mode: int) -> None:
        super().__init__(errno.EPERM, "not a plain file")
        self.mode = mode


class FileTooLarge(OSError):
    pass


def is_plain(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and status.st_nlink == 1


@contextmanager
def open_folder(root: str, folder: str = "") -> Iterator[int]:
    handle = os.open(root, FOLDER_FLAGS)
    try:
        for name in folder.split("/") if folder else ():
            parent, handle = handle, os.open(name, FOLDER_FLAGS, dir_fd=handle)
            os.close(parent)
        yield handle
    finally:
        os.close(handle)


@contextmanager
def open_file(folder: int, name: str, *, hard_links: bool = False) -> Iterator[tuple[int, os.stat_result]]:
    # Look before opening: opening a device or a FIFO can have effects of its own.
    _require_file(os.stat(name, dir_fd=folder, follow_symlinks=False), hard_links)
    handle = os.open(name, _FILE_FLAGS, dir_fd=folder)
    try:
        status = os.fstat(handle)
        _require_file(status, hard_links)
        yield handle, status
    finally:
        os.close(handle)


def read_in(folder: int, name: str, limit: int, *, hard_links: bool = False) -> tuple[bytes, os.stat_result]:
    with open_file(folder, name, hard_links=hard_links) as (handle, status):
        data = os.read(handle, status.st_size + 1) if status.st_size <= limit else b""
        while status.st_size != len(data) <= limit >= status.st_size and (more := os.read(handle, 1 << 20)):
            data += more
    if max(status.st_size, len(data)) > limit:
        raise FileTooLarge(errno.EFBIG, "too large")
    return data, status


def read_file(root: str, path: str, limit: int) -> tuple[bytes, os.stat_result]:
    parent, _, name = path.rpartition("/")
    with open_folder(root, parent) as folder:
        return read_in(folder, name, limit)


def real_spelling(root: str, path: str) -> str:
    """The path as it is stored, where that differs from the given one only in Unicode form."""
    if path.isascii():
        return path
    real = ""
    for name in path.split("/"):
        real = join(real, name if name.isascii() else _stored_name(root, real, name))
    return real


def _stored_name(root: str, parent: str, name: str) -> str:
    try:
        with open_folder(root, parent) as folder:
            names = os.listdir(folder)
    except OSError:
        return name
    return name if name in names else next((each for each in sorted(names) if nfc(each) == nfc(name)), name)


def _require_file(status: os.stat_result, hard_links: bool) -> None:
    # A file that was replaced since we opened it has no name left, and is still the one that we asked for.
    if not stat.S_ISREG(status.st_mode) or (status.st_nlink > 1 and not hard_links):
        raise NotAPlainFile(status.st_mode)
