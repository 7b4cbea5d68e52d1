"""Finishes a batch: removes its temporary files and, if it was not committed, rolls it back.

Rolling back needs only renames, so it works on a full disk.
"""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from repos.edits.intent import Intent, read_intent, remove_intent
from repos.edits.steps import Content, StepRecord, recorded_hash
from repos.system.handles import open_folder, read_file_at
from repos.system.listing import MAX_READ_BYTES

_UNREADABLE = "unreadable"
_MISSING = (FileNotFoundError, NotADirectoryError)


def recover_batch(root: str, is_committed: Callable[[str], bool]) -> None:
    """Completes or rolls back the batch that was being applied in this checkout, if any. It is safe to repeat."""
    intent = read_intent(root)
    if intent is None:
        return
    if is_committed(intent.id):
        _complete(intent)
    else:
        _roll_back(intent)
    remove_intent(root)


def hash_in(folder: int, name: str) -> str | None:
    """Returns the hash of a file in an open folder: None if it is missing, and no valid hash if it is unreadable."""
    try:
        data, _ = read_file_at(folder, name, MAX_READ_BYTES, hard_links=True)
    except FileNotFoundError:
        return None
    except OSError:
        return _UNREADABLE
    return Content(data).sha256


@contextmanager
def open_parent(root: str, path: str) -> Iterator[tuple[int, str]]:
    """Yields the open folder that holds the path, and the path's name in it. No link is followed."""
    parent, _, name = path.rpartition("/")
    with open_folder(root, parent) as folder:
        yield folder, name


def _complete(intent: Intent) -> None:
    for number, step in enumerate(intent.steps):
        with suppress(*_MISSING), open_parent(intent.root, step["path"]) as (folder, _):
            _remove(folder, intent.backup_name(number))
    for number, path in enumerate(intent.displaced):
        with suppress(*_MISSING), open_parent(intent.root, path) as (folder, _):
            _remove(folder, intent.displaced_name(number))
    _remove_empty_folders(intent.root, intent.emptied_folders)


def _roll_back(intent: Intent) -> None:
    for number, step in enumerate(intent.steps):
        with suppress(*_MISSING), open_parent(intent.root, step["path"]) as (folder, name):
            _roll_back_step(folder, name, step, intent.staged_name(number), intent.backup_name(number))
            _remove(folder, intent.staged_name(number))
            _remove(folder, intent.backup_name(number))
    _remove_empty_folders(intent.root, intent.created_folders)
    for number, path in enumerate(intent.displaced):
        with suppress(*_MISSING), open_parent(intent.root, path) as (folder, name):
            if hash_in(folder, name) is None:
                os.rename(intent.displaced_name(number), name, src_dir_fd=folder, dst_dir_fd=folder)


def _roll_back_step(folder: int, name: str, step: StepRecord, staged: str, backup: str) -> None:
    current = hash_in(folder, name)
    written = recorded_hash(step["after"])
    if step["before"]:
        # If someone saved the file after the crash, their version stays. The old one is still in the journal.
        if current in (None, written) and hash_in(folder, backup):
            os.rename(backup, name, src_dir_fd=folder, dst_dir_fd=folder)
    elif current == written and not hash_in(folder, staged):
        os.unlink(name, dir_fd=folder)


def _remove(folder: int, name: str) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            shutil.rmtree(name, dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)


def _remove_empty_folders(root: str, paths: list[str]) -> None:
    for path in sorted(paths, reverse=True):
        with suppress(OSError), open_parent(root, path) as (folder, name):
            os.rmdir(name, dir_fd=folder)
