"""Puts a batch into the working tree, whole or not at all.

An intent file comes first. New content is staged beside its target and old files are set aside, so taking a
batch back needs only renames, which work on a full disk. The database commit is the point of no return.
"""

import errno
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from django.conf import settings

from policies.base.paths import parents
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from policies.rules.denylist import STAGING_PREFIX
from repos.edits import journal
from repos.edits.steps import Content, Step, recorded_hash
from repos.system.durable import write_durably
from repos.system.edit_lock import checkout_key
from repos.system.handles import open_folder, read_in
from repos.system.listing import MAX_READ_BYTES

_UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Intent:
    id: str
    root: str
    steps: list[dict[str, Any]]
    created_folders: list[str]
    emptied_folders: list[str]

    def names(self, number: int) -> tuple[str, str]:
        """Of a step's staged new file, and of its old file once set aside."""
        return f"{STAGING_PREFIX}{self.id}-{number}.new", f"{STAGING_PREFIX}{self.id}-{number}.old"


def intents_folder() -> Path:
    return Path(settings.STATE_DIR) / "intents"


def apply_steps(
    *,
    root: str,
    change_id: str,
    steps: Sequence[Step],
    commit: Callable[[Intent], None],
    is_committed: Callable[[str], bool],
    emptied_folders: Sequence[str] = (),
) -> None:
    """Call it under the edit lock, and outside any transaction: `commit` must really commit."""
    needed = {folder for step in steps if step.after for folder in parents(step.path)}
    missing = sorted(folder for folder in needed if not os.path.lexists(f"{root}/{folder}"))
    intent = Intent(change_id, root, [step.as_record() for step in steps], missing, sorted(emptied_folders))
    try:
        for content in (side for step in steps for side in (step.before, step.after) if side):
            journal.store(content)
        write_durably(_intent_path(root), json.dumps(asdict(intent)).encode())
        _carry_out(intent, steps)
        commit(intent)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        problem = "The disk is full" if full else f"The change could not be written ({error.strerror})"
        raise Refusal(
            Code.UNAVAILABLE, f"{problem}, so nothing was changed. Tell the owner, then try again."
        ) from error
    finally:
        # The outcome stands either way. The intent stays, so the next change or start-up settles it.
        with suppress(OSError):
            recover_batch(root, is_committed)


def recover_batch(root: str, is_committed: Callable[[str], bool]) -> None:
    """Finishes or takes back the batch that was under way in this checkout, if any. Safe to repeat."""
    try:
        intent = Intent(**json.loads(_intent_path(root).read_bytes()))
    except FileNotFoundError:
        return
    committed = is_committed(intent.id)
    for number, step in enumerate(intent.steps):
        with suppress(FileNotFoundError, NotADirectoryError), _parent(root, step["path"]) as (folder, name):
            if not committed:
                _take_back(folder, name, step, *intent.names(number))
            for ours in intent.names(number):
                with suppress(FileNotFoundError):
                    os.stat(ours, dir_fd=folder, follow_symlinks=False)
                    os.unlink(ours, dir_fd=folder)
    for path in reversed(intent.emptied_folders if committed else intent.created_folders):
        with suppress(OSError), _parent(root, path) as (folder, name):
            os.rmdir(name, dir_fd=folder)
    _intent_path(root).unlink()


def unsettled_roots() -> list[str]:
    roots = []
    for path in intents_folder().glob("*.json"):
        with suppress(FileNotFoundError):
            roots.append(json.loads(path.read_bytes())["root"])
    return roots


def _carry_out(intent: Intent, steps: Sequence[Step]) -> None:
    for path in intent.created_folders:
        with _parent(intent.root, path) as (folder, name):
            os.mkdir(name, dir_fd=folder)
    for number, step in enumerate(steps):
        if step.after:
            with _parent(intent.root, step.path) as (folder, name):
                _stage(folder, intent.names(number)[0], step.after, like=name if step.before else None)
    for number, step in enumerate(steps):
        with _parent(intent.root, step.path) as (folder, name):
            _swap(folder, name, step, *intent.names(number))
    for path in {path.rpartition("/")[0] for path in (*(step.path for step in steps), *intent.created_folders)}:
        with open_folder(intent.root, path) as folder:
            os.fsync(folder)


def _stage(folder: int, staged: str, content: Content, *, like: str | None) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW
    with open(os.open(staged, flags, 0o666 if content.mode is None else 0o600, dir_fd=folder), "wb") as file:
        file.write(content.data)
        file.flush()
        if like:
            with suppress(OSError):
                status = os.stat(like, dir_fd=folder, follow_symlinks=False)
                os.fchown(file.fileno(), status.st_uid, status.st_gid)
        if content.mode is not None:
            os.fchmod(file.fileno(), content.mode)
        os.fsync(file.fileno())


def _swap(folder: int, name: str, step: Step, staged: str, aside: str) -> None:
    if _hash_of(folder, name) != (step.before.sha256 if step.before else None):
        problem = f"Another program changed {quoted(step.path)} just now, so nothing was changed."
        raise Refusal(Code.STALE_HASH, f"{problem} Read it again, then redo the change.")
    if step.before and not (step.after and _link(folder, name, aside)):
        os.rename(name, aside, src_dir_fd=folder, dst_dir_fd=folder)
    if step.after:
        os.rename(staged, name, src_dir_fd=folder, dst_dir_fd=folder)


def _link(folder: int, name: str, aside: str) -> bool:
    """A second name keeps the old file without its own name ever being absent. Not every filesystem can."""
    try:
        os.link(name, aside, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
    except OSError:
        return False
    return True


def _take_back(folder: int, name: str, step: dict[str, Any], staged: str, aside: str) -> None:
    current, written = _hash_of(folder, name), recorded_hash(step["after"])
    # What someone saved after a crash stays; the old content is then still in the journal.
    if step["before"] and current in (None, written) and _hash_of(folder, aside):
        os.rename(aside, name, src_dir_fd=folder, dst_dir_fd=folder)
    elif not step["before"] and current == written and not _hash_of(folder, staged):
        os.unlink(name, dir_fd=folder)


def _hash_of(folder: int, name: str) -> str | None:
    try:
        return Content(read_in(folder, name, MAX_READ_BYTES, hard_links=True)[0]).sha256
    except FileNotFoundError:
        return None
    except OSError:
        return _UNREADABLE


@contextmanager
def _parent(root: str, path: str) -> Iterator[tuple[int, str]]:
    parent, _, name = path.rpartition("/")
    with open_folder(root, parent) as folder:
        yield folder, name


def _intent_path(root: str) -> Path:
    return intents_folder() / f"{checkout_key(root)}.json"
