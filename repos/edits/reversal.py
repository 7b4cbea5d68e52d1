"""Works out the steps that take recorded changes back."""

import os
import stat
from collections.abc import Iterable, Sequence
from typing import Any

from policies.base.paths import parents
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from repos.edits import journal
from repos.edits.planning import read_content
from repos.edits.steps import Content, Step, recorded_hash
from repos.system.handles import NotAPlainFile
from repos.system.listing import MAX_READ_BYTES

Record = dict[str, Any]


def plan_reversal(root: str, newest_first: Iterable[Record]) -> list[Step]:
    """Refuses if anyone changed one of the files after, or between, the recorded steps."""
    by_path: dict[str, list[Record]] = {}
    for record in newest_first:
        by_path.setdefault(record["path"], []).append(record)
    steps = (_reverse(root, path, records) for path, records in by_path.items())
    return [step for step in steps if step.before != step.after]


def in_the_way(root: str, steps: Sequence[Step]) -> tuple[list[Step], list[str]]:
    """Where a file and a folder must swap places: the removals, and the folders, that have to go first."""
    removals = {step.path: step for step in steps if step.after is None}
    first: list[Step] = []
    folders: list[str] = []
    for path in (step.path for step in steps if step.before is None):
        first += [removals.pop(folder) for folder in parents(path) if folder in removals]
        for folder, _, names in os.walk(f"{root}/{path}"):
            folders.append(folder[len(root) + 1 :])
            if not all(f"{folders[-1]}/{name}" in removals for name in names):
                raise _changed_since(path)
            first += [removals.pop(f"{folders[-1]}/{name}") for name in names]
    return first, folders


def _reverse(root: str, path: str, records: list[Record]) -> Step:
    current, original = _current(root, path), records[-1]["before"]
    state = current.sha256 if current else None
    if state != recorded_hash(original):
        for record in records:
            if state != recorded_hash(record["after"]):
                raise _changed_since(path)
            state = recorded_hash(record["before"])
    if original is None:
        return Step(path, current, None)
    # A mode that the owner set afterwards is theirs.
    latest = records[0]["after"]
    mode = current.mode if current and latest and latest["mode"] != current.mode else original["mode"]
    return Step(path, current, journal.load(original["sha256"], mode))


def _current(root: str, path: str) -> Content | None:
    try:
        return read_content(root, path, MAX_READ_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        # A job may have put a folder in the file's place, which goes if undoing empties it.
        if not isinstance(error, NotAPlainFile):
            raise _changed_since(path) from None
        if stat.S_ISDIR(error.mode):
            return None
        problem = f"{quoted(path)} is now a link or a special file, so nothing was undone."
        remedy = "Remove its other names" if stat.S_ISREG(error.mode) else "Remove it"
        raise Refusal(Code.STALE_HASH, f"{problem} {remedy}, then undo again.") from None


def _changed_since(path: str) -> Refusal:
    remedy = "Undo the later change first, or put the file back by hand."
    return Refusal(Code.STALE_HASH, f"{quoted(path)} was changed afterwards, so nothing was undone. {remedy}")
