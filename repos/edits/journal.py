"""Stores file contents in the state folder, under their hashes, so that any change can be undone."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from django.conf import settings

from policies.refusal import Code, Refusal
from repos.edits.steps import Content
from repos.system.durable import sync_path, write_durably


def journal_folder() -> Path:
    return Path(settings.STATE_DIR) / "journal"


def store(content: Content) -> None:
    """Stores the content without waiting for the disk. A power cut may lose it."""
    path = _path(content.sha256)
    try:
        # A copy that was never synced may have been damaged by a power cut.
        if path.read_bytes() == content.data:
            # Clean-up leaves recent files alone, even before a row refers to them.
            os.utime(path)
            return
    except FileNotFoundError:
        pass
    write_durably(path, content.data, sync=False)


def store_durably(contents: Iterable[Content]) -> None:
    """Stores the contents and syncs them to the disk, including any that `store` wrote earlier."""
    unique = {content.sha256: content for content in contents}
    for content in unique.values():
        store(content)
    # Syncing after all the writes lets the filesystem flush them together.
    files = [_path(sha256) for sha256 in unique]
    folders = {folder for file in files for folder in (file.parent, journal_folder())}
    for path in (*files, *folders):
        sync_path(path)


def load(sha256: str, mode: int | None = None) -> Content:
    """Returns stored content. Raises a Refusal if it is missing or damaged."""
    try:
        data = _path(sha256).read_bytes()
    except OSError:
        data = None
    if data is None or hashlib.sha256(data).hexdigest() != sha256:
        raise Refusal(Code.UNAVAILABLE, "The journal has lost this version of the file. Restore it from Git.")
    return Content(data, mode)


def load_side(side: dict[str, Any] | None) -> Content | None:
    """Returns the content of one side of a StepRecord, or None if the file did not exist."""
    return load(side["sha256"], side["mode"]) if side else None


def _path(sha256: str) -> Path:
    return journal_folder() / sha256[:2] / sha256
