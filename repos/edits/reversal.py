"""Works out how to undo the recorded steps of one file, keeping whatever was done to it since."""

import os
import stat
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from policies.base.paths import join, parents
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from repos.edits import journal
from repos.edits.merging import merge_lines
from repos.edits.steps import Batch, Content, Step, StepRecord, read_content, recorded_hash
from repos.system.handles import NotAPlainFile, open_folder


class UndoConflict(Refusal):
    """A file can't be restored without losing other work. `problem` says why, without the advice."""

    def __init__(self, path: str, problem: str, remedy: str) -> None:
        super().__init__(Code.STALE_HASH, f"{quoted(path)} {problem}, so nothing was undone. {remedy}")
        self.path = path
        self.problem = problem


def reverse_file(root: str, path: str, records: Sequence[StepRecord], history: Sequence[StepRecord] = ()) -> Step:
    """Returns the step that undoes `records`, which are newest first. Raises UndoConflict.

    To restore the file's very first version, also pass `history`: every step ever recorded for it, newest first.
    If nobody else has changed the file, that version is then restored exactly, with no merge.
    """
    current = _read_current(root, path)
    if history and _is_unbroken(current, history):
        records = history
    restored = current
    for record in records:
        restored = _reverse(record, restored)
    return Step(path, current, restored)


def emptied_folders(root: str, candidates: Iterable[str], steps: Sequence[Step]) -> list[str]:
    """Returns those candidate folders that will be empty once the steps are applied."""
    gone = {step.path for step in steps if not step.after}
    refilled = {folder for step in steps if step.after for folder in parents(step.path)}
    emptied = []
    # In reverse order, a folder's subfolders are decided before it.
    for folder in sorted(set(candidates) - refilled, reverse=True):
        if _holds_only(root, folder, gone):
            gone.add(folder)
            emptied.append(folder)
    return emptied


def blocked_paths(root: str, batch: Batch) -> list[UndoConflict]:
    """Finds files and folders that can't be restored because something of the other kind has taken their place."""
    gone = {*batch.folders_to_remove, *(step.path for step in batch.steps if not step.after)}
    files = [step.path for step in batch.steps if step.after and not step.before]
    conflicts = []
    for path in (*files, *(f"{folder}/" for folder in batch.folders_to_create)):
        if obstacle := _obstacle(root, path, gone):
            conflicts.append(UndoConflict(path, f"is blocked by {obstacle}", "Move that away, then undo again."))
    return conflicts


def _reverse(record: StepRecord, current: Content | None) -> Content | None:
    before = journal.load_side(record["before"])
    if _hash(current) == recorded_hash(record["after"]):
        restored = before
    elif _hash(current) == _hash(before):
        raise _already_reverted(record["path"])
    else:
        restored = _merge_reversal(record, before, current)
    if restored is None or current is None:
        return restored
    return replace(restored, mode=_restored_mode(record, current))


def _merge_reversal(record: StepRecord, before: Content | None, current: Content | None) -> Content:
    after = journal.load_side(record["after"])
    remedy = "Undo the later change first, or put the file back by hand."
    if current is None:
        raise UndoConflict(record["path"], "was deleted afterwards", remedy)
    if before is None or after is None:
        raise UndoConflict(record["path"], "was changed afterwards", remedy)
    merged = current.data if before.data == after.data else merge_lines(after.data, current.data, before.data)
    if merged is None:
        raise UndoConflict(record["path"], "was changed afterwards in the same lines", remedy)
    return Content(merged)


def _restored_mode(record: StepRecord, current: Content) -> int | None:
    before = record["before"]
    after = record["after"]
    if after["mode"] == current.mode and before["mode"] is not None:
        return int(before["mode"])
    if before["sha256"] == after["sha256"]:
        # The step changed nothing but the mode, and the file no longer has that mode.
        raise _already_reverted(record["path"])
    # Someone set the mode afterwards, and it stays.
    return current.mode


def _already_reverted(path: str) -> UndoConflict:
    remedy = "If the work is in a stash or on another branch, or a later change reverted it, bring it back first."
    return UndoConflict(path, "no longer holds this change", remedy)


def _is_unbroken(current: Content | None, history: Sequence[StepRecord]) -> bool:
    """Returns whether each step began where the one before it ended, and the last one gave the current content."""
    expected = _hash(current)
    for record in history:
        if recorded_hash(record["after"]) != expected:
            return False
        expected = recorded_hash(record["before"])
    return True


def _hash(content: Content | None) -> str | None:
    return content.sha256 if content else None


def _read_current(root: str, path: str) -> Content | None:
    try:
        return read_content(root, path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except NotAPlainFile as error:
        # A folder in the file's place is dealt with by `blocked_paths`.
        if stat.S_ISDIR(error.mode):
            return None
        action = "Remove its other names" if stat.S_ISREG(error.mode) else "Remove it"
        raise UndoConflict(path, "is now a link or a special file", f"{action}, then undo again.") from None
    except OSError:
        raise UndoConflict(path, "can't be read", "Check its size and permissions, then undo again.") from None


def _holds_only(root: str, folder: str, paths: Collection[str]) -> bool:
    try:
        with open_folder(root, folder) as handle:
            return all(join(folder, name) in paths for name in os.listdir(handle))
    except OSError:
        return False


def _obstacle(root: str, path: str, gone: Collection[str]) -> str:
    """Describes what is in the way of a new file, or of a folder if the path ends in a slash. It may be nothing."""
    for folder in parents(path):
        if folder in gone or not os.path.lexists(f"{root}/{folder}"):
            return ""
        if not stat.S_ISDIR(os.lstat(f"{root}/{folder}").st_mode):
            return f"the file {quoted(folder)}"
    if not path.endswith("/") and path not in gone and os.path.isdir(f"{root}/{path}"):
        return "a folder of the same name"
    return ""
