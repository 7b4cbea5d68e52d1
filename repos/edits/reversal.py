"""Works out the steps that take recorded changes back."""

from collections.abc import Iterable
from typing import Any

from policies.refusal import Code, Refusal
from policies.text import quoted
from repos.edits import journal
from repos.edits.draft import read_content
from repos.edits.steps import Content, Step, recorded_hash
from repos.listing import MAX_READ_BYTES

Record = dict[str, Any]


def plan_reversal(root: str, newest_first: Iterable[Record]) -> list[Step]:
    """Refuses if anyone changed one of the files after, or between, the recorded steps."""
    by_path: dict[str, list[Record]] = {}
    for record in newest_first:
        by_path.setdefault(record["path"], []).append(record)
    steps = (_reverse(root, path, records) for path, records in by_path.items())
    return [step for step in steps if step.before != step.after]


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
    return Step(path, current, journal.recall(original["sha256"], mode))


def _current(root: str, path: str) -> Content | None:
    try:
        return read_content(root, path, MAX_READ_BYTES)
    except FileNotFoundError:
        return None
    except OSError:
        raise _changed_since(path) from None


def _changed_since(path: str) -> Refusal:
    remedy = "Undo the later change first, or put the file back by hand."
    return Refusal(Code.STALE_HASH, f"{quoted(path)} was changed afterwards, so nothing was undone. {remedy}")
