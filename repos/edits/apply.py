"""Writes a batch to the working tree, whole or not at all.

The journal and the intent file are written first. New content is then staged beside its target and renamed into
place, and old files are kept under a temporary name. The batch takes effect when the database commits its row;
until then, `recover_batch` rolls it back.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from policies.base.paths import is_within, parents
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from repos.edits import journal
from repos.edits.intent import Intent, write_intent
from repos.edits.recovery import hash_in, open_parent, recover_batch
from repos.edits.steps import Batch, Content, Step
from repos.system.handles import FOLDER_FLAGS, open_folder


@contextmanager
def applying(root: str, change_id: str, batch: Batch, is_committed: Callable[[str], bool]) -> Iterator[Intent]:
    """Applies the batch, then runs the `with` block, which must commit the change. Otherwise it is rolled back.

    Call it under the edit lock, and outside any transaction.
    """
    intent = _intent_for(root, change_id, batch)
    try:
        journal.store_durably(batch.contents)
        write_intent(intent)
        _write_files(intent, batch.steps)
        yield intent
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        problem = "The disk is full" if is_full else f"The change could not be written ({error.strerror})"
        message = f"{problem}, so nothing was changed. Tell the owner, then try again."
        raise Refusal(Code.UNAVAILABLE, message) from error
    finally:
        # This runs after a success too, to remove the old files and the intent file.
        # If it fails, the intent file stays, and the next change or start-up tries again.
        with suppress(OSError):
            recover_batch(root, is_committed)


def _intent_for(root: str, change_id: str, batch: Batch) -> Intent:
    written = {step.path for step in batch.steps if step.after}
    deleted = {step.path for step in batch.steps if not step.after}
    needed = {folder for path in (*written, *batch.folders_to_create) for folder in parents(path)}
    needed.update(batch.folders_to_create)
    displaced = (needed & deleted) | written.intersection(batch.folders_to_remove)
    created = [folder for folder in needed if folder in displaced or not os.path.lexists(f"{root}/{folder}")]
    return Intent(
        id=change_id,
        root=root,
        steps=[step.as_record() for step in batch.steps],
        created_folders=sorted(created),
        emptied_folders=sorted(batch.folders_to_remove),
        displaced=sorted(displaced),
    )


def _write_files(intent: Intent, steps: Sequence[Step]) -> None:
    root = intent.root
    for number, path in enumerate(intent.displaced):
        _displace(root, path, intent.displaced_name(number), steps)
    for path in intent.created_folders:
        with open_parent(root, path) as (folder, name):
            os.mkdir(name, dir_fd=folder)
    pending = {number: step for number, step in enumerate(steps) if not _was_displaced(intent, step)}
    for number, step in pending.items():
        if step.after:
            with open_parent(root, step.path) as (folder, name):
                _stage(folder, intent.staged_name(number), step.after, replaces=name if step.before else None)
    for number, step in pending.items():
        with open_parent(root, step.path) as (folder, name):
            _swap(folder, name, step, intent.staged_name(number), intent.backup_name(number))
    changed = [*(step.path for step in pending.values()), *intent.created_folders]
    for parent in {path.rpartition("/")[0] for path in changed}:
        with open_folder(root, parent) as folder:
            os.fsync(folder)


def _was_displaced(intent: Intent, step: Step) -> bool:
    return step.after is None and any(is_within(step.path, path) for path in intent.displaced)


def _displace(root: str, path: str, temporary: str, steps: Sequence[Step]) -> None:
    """Moves a file or folder out of the way, and checks that it holds exactly what the batch deletes there."""
    deleted = [step for step in steps if not step.after and is_within(step.path, path)]
    expected = {step.path: step.before.sha256 for step in deleted if step.before}
    with open_parent(root, path) as (folder, name):
        os.rename(name, temporary, src_dir_fd=folder, dst_dir_fd=folder)
        if _hashes(folder, temporary, path) != expected:
            raise _changed_meanwhile(path)


def _hashes(folder: int, name: str, path: str) -> dict[str, str | None]:
    """Returns the hash of the file called `name`, or of every file beneath it, keyed as if it lay at `path`."""
    if not stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
        return {path: hash_in(folder, name)}
    hashes = {}
    subfolder = os.open(name, FOLDER_FLAGS, dir_fd=folder)
    try:
        for child in os.listdir(subfolder):
            hashes.update(_hashes(subfolder, child, f"{path}/{child}"))
    finally:
        os.close(subfolder)
    return hashes


def _stage(folder: int, staged: str, content: Content, *, replaces: str | None) -> None:
    """Writes new content under a temporary name, with the owner and group of the file that it replaces."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW
    initial_mode = 0o666 if content.mode is None else 0o600
    with open(os.open(staged, flags, initial_mode, dir_fd=folder), "wb") as file:
        file.write(content.data)
        file.flush()
        if replaces:
            with suppress(OSError):
                status = os.stat(replaces, dir_fd=folder, follow_symlinks=False)
                os.fchown(file.fileno(), status.st_uid, status.st_gid)
        if content.mode is not None:
            os.fchmod(file.fileno(), content.mode)
        os.fsync(file.fileno())


def _swap(folder: int, name: str, step: Step, staged: str, backup: str) -> None:
    """Keeps the old file as the backup, and moves the staged file into its place."""
    if hash_in(folder, name) != (step.before.sha256 if step.before else None):
        raise _changed_meanwhile(step.path)
    if step.before:
        # With a hard link as the backup, other programs never see the file missing.
        is_linked = step.after is not None and _try_link(folder, name, backup)
        if not is_linked:
            os.rename(name, backup, src_dir_fd=folder, dst_dir_fd=folder)
    if step.after:
        os.rename(staged, name, src_dir_fd=folder, dst_dir_fd=folder)


def _try_link(folder: int, name: str, backup: str) -> bool:
    """Makes a hard link, and returns False if the filesystem can't."""
    try:
        os.link(name, backup, src_dir_fd=folder, dst_dir_fd=folder, follow_symlinks=False)
    except OSError:
        return False
    return True


def _changed_meanwhile(path: str) -> Refusal:
    problem = f"Another program changed {quoted(path)} just now, so nothing was changed."
    return Refusal(Code.STALE_HASH, f"{problem} Read it again, then redo the change.")
