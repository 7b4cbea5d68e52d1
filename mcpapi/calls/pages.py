"""Builds a plain-text result within the policy's page limits."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from mcpapi.calls.call import Call, Position, Result

# For the cursor's line and a closing note.
_RESERVED_BYTES = 120


class Page:
    def __init__(self, call: Call) -> None:
        self.limits = call.checkout.rules.limits
        self.room = self.limits.page_bytes - _RESERVED_BYTES
        self.lines: list[str] = []
        self._paths: set[str] = set()

    def fits(self, *lines: str) -> bool:
        """An empty page takes anything, so that every page gets further."""
        return not self.lines or sum(map(size_of, lines)) <= self.room

    def add(self, *lines: str, path: str = "") -> None:
        """`path` is the file whose content these lines hold."""
        self.lines += lines
        self.room -= sum(map(size_of, lines))
        if path:
            self._paths.add(path)

    def note(self, text: str) -> None:
        self.add(f"-- {text}")

    def result(self, more: Position | None = None) -> Result:
        return Result("\n".join(self.lines), self._paths, more)


@dataclass(frozen=True)
class Section:
    """`key` orders the sections. `render` gives the heading, if any, and the rows, or None to drop the section."""

    key: str
    render: Callable[[], tuple[str, Sequence[str]] | None]
    path: str = ""


def paginate(call: Call, sections: Iterable[Section], *, empty: str) -> Result:
    """Renders only the sections that this page needs."""
    page, start = Page(call), call.position.get("section", "")
    for section in sections:
        if section.key < start or (rendered := section.render()) is None:
            continue
        heading, rows = ([rendered[0]] if rendered[0] else []), rendered[1]
        digest = hashlib.sha256("\n".join(rows).encode(errors="replace")).hexdigest()[:16]
        first = call.position.get("row", 0) if section.key == start else 0
        changed = first and call.position["digest"] != digest
        if changed:
            heading, first = ["-- this part changed since the last page, so it starts again", *heading], 0
        for number in range(first, max(len(rows), 1)):
            lines = [*(heading if number == first else ()), *rows[number : number + 1]]
            if not page.fits(*lines) or (page.lines and len(page.lines) + len(lines) > page.limits.page_lines):
                return page.result({"section": section.key, "row": number, "digest": digest})
            page.add(*lines, path=section.path if rows else "")
    if not page.lines:
        page.note(empty)
    return page.result()


def size_of(line: str) -> int:
    return (len(line) if line.isascii() else len(line.encode(errors="replace"))) + 1


def heading(path: str, *facts: str) -> str:
    about = ", ".join(filter(None, facts))
    return f"== {path} ({about})" if about else f"== {path}"


def bare_path(path: str) -> str:
    """A path on a line of its own, where it must not pass for a note or a heading."""
    return f"./{path}" if path.startswith(("-- ", "== ")) else path


def window(line: str, column: int = 0, width: int = 400) -> str:
    """A long line, cut down to the part around a column."""
    if len(line) <= width:
        return line
    start = max(0, min(column - width // 4, len(line) - width))
    before, after = start, len(line) - start - width
    left, right = (f"[cut: {count:,} characters]" if count else "" for count in (before, after))
    return f"{left}{line[start : start + width]}{right}"
