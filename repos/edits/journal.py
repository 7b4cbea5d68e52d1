"""Keeps file contents in the state folder, under their hashes, so that any change can be taken back."""

import hashlib
import os
from pathlib import Path

from django.conf import settings

from policies.refusal import Code, Refusal
from repos.edits.steps import Content
from repos.system.durable import write_durably


def journal_folder() -> Path:
    return Path(settings.STATE_DIR) / "journal"


def store(content: Content, *, sync: bool = True) -> None:
    path = _path(content.sha256)
    try:
        # Fresh again, so that a clean-up which runs now leaves it alone.
        os.utime(path)
    except FileNotFoundError:
        write_durably(path, content.data, sync=sync)


def load(sha256: str, mode: int | None = None) -> Content:
    try:
        data = _path(sha256).read_bytes()
    except OSError:
        data = None
    if data is None or hashlib.sha256(data).hexdigest() != sha256:
        raise Refusal(Code.UNAVAILABLE, "The journal has lost this version of the file. Restore it from Git.")
    return Content(data, mode)


def _path(sha256: str) -> Path:
    return journal_folder() / sha256[:2] / sha256
