"""Compares files with their Git LFS pointers.

Filters are disabled, so Git compares a touched LFS file with its pointer and reports it as modified.
"""

import hashlib
import re
from typing import NamedTuple

from policies.refusal import Refusal
from repos.git.objects import Objects
from repos.system.handles import open_file, open_folder

MAX_POINTER_BYTES = 1024

_POINTER = re.compile(
    rb"version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:(?P<sha256>[0-9a-f]{64})\nsize (?P<size>\d+)\n"
)


class Pointer(NamedTuple):
    """Holds the hash and size of the content that an LFS pointer stands for."""

    sha256: str
    size: int


def parse_pointer(data: bytes) -> Pointer | None:
    """Returns the LFS pointer in a blob's content, or None if the content is not a pointer."""
    match = _POINTER.fullmatch(data)
    return Pointer(match["sha256"].decode(), int(match["size"])) if match else None


def file_matches_pointer(root: str, path: str, objects: Objects, blob: str) -> bool:
    """Returns whether the blob is an LFS pointer to the content of the file. Returns False if either is unreadable."""
    parent, _, name = path.rpartition("/")
    try:
        pointer = parse_pointer(objects.read(blob, MAX_POINTER_BYTES))
        if pointer is None:
            return False
        with open_folder(root, parent) as folder, open_file(folder, name, hard_links=True) as (handle, status):
            if status.st_size != pointer.size:
                return False
            with open(handle, "rb", closefd=False) as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == pointer.sha256
    except (OSError, Refusal):
        return False
