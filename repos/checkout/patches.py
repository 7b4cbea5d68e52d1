"""Unified diffs between two documents. They are made from masked text, so no hunk can show part of a secret."""

from dataclasses import dataclass, field

import pygit2

from repos.checkout.document import Document

_MAX_LINE_CHARS = 2000


@dataclass(frozen=True)
class Patch:
    lines: list[str] = field(default_factory=list)
    added: int = 0
    removed: int = 0
    note: str = ""


def compare(old: Document | None, new: Document | None) -> Patch:
    sides = [side for side in (old, new) if side]
    if not all(side.is_text for side in sides):
        return Patch(note="binary")
    before, after = old.text if old else "", new.text if new else ""
    if before == after:
        differs = old and new and old.data != new.data
        return Patch(note="only line ends, encoding or masked text differ" if differs else "")
    # The patch points into these buffers without owning them, so they must outlive every use of it.
    buffers = (before.encode(), after.encode())
    patch = pygit2.Patch.create_from(*buffers, flag=pygit2.enums.DiffOption.FORCE_TEXT)
    text = patch.data.decode(errors="replace")
    lines = [_bounded(line) for line in text[text.index("\n@@ ") + 1 :].removesuffix("\n").split("\n")]
    _, added, removed = patch.line_stats
    label = next((side.encoding.label for side in reversed(sides) if side.encoding.label), "")
    return Patch(lines, added, removed, "not UTF-8: read as Windows-1252, lossy" if label == "Windows-1252" else label)


def _bounded(line: str) -> str:
    if len(line) <= _MAX_LINE_CHARS:
        return line
    return f"{line[:_MAX_LINE_CHARS]} [cut: {len(line) - _MAX_LINE_CHARS:,} more characters; use read_file]"
