"""Builds a plain-text result within the policy's page limits."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from mcpapi.calls.call import Call, Position, Result

# Kept free for the cursor's line and a closing note.
_RESERVED_BYTES = 120

# A section's heading ("" for none) and its rows.
Rendered = tuple[str, Sequence[str]]


class Page:
    """Collects the lines of one page of a result."""

    def __init__(self, call: Call) -> None:
        self.limits = call.checkout.rules.limits
        self.free_bytes = self.limits.page_bytes - _RESERVED_BYTES
        self.lines: list[str] = []
        self._paths: set[str] = set()

    def fits(self, *lines: str) -> bool:
        """Returns whether the lines fit in the free bytes. Anything fits an empty page, so paging always advances."""
        return not self.lines or sum(map(line_bytes, lines)) <= self.free_bytes

    def add(self, *lines: str, path: str = "") -> None:
        """Appends lines, whether or not they fit. If they hold a file's content, pass its `path` for the audit log."""
        self.lines += lines
        self.free_bytes -= sum(map(line_bytes, lines))
        if path:
            self._paths.add(path)

    def note(self, text: str) -> None:
        """Appends a remark from the server, marked so that it can't be mistaken for content."""
        self.add(f"-- {text}")

    def result(self, more: Position | None = None) -> Result:
        """Returns the finished page. `more` is where the next page starts, if there is one."""
        return Result("\n".join(self.lines), self._paths, more)


@dataclass(frozen=True)
class Section:
    """A part of a paginated result, such as one file's diff.

    Sections must come in the order of their `key`. `render` returns None to leave the section out.
    `path` is the file whose content the rows hold, if any.
    """

    key: str
    render: Callable[[], Rendered | None]
    path: str = ""

    @classmethod
    def of_rows(cls, key: str, rows: Sequence[str], *, title: str = "") -> "Section":
        """Returns a section whose rows are already known."""
        return cls(key, lambda: (title, rows))


def paginate(call: Call, sections: Iterable[Section], *, empty: str) -> Result:
    """Returns the page that starts at the call's position, rendering only the sections that it needs.

    `empty` is the note shown when there is nothing else.
    """
    page = Page(call)
    start_key = call.position.get("section", "")
    for section in sections:
        if section.key < start_key:
            continue
        resume_at = call.position if section.key == start_key else {}
        if more := _add_section(page, section, resume_at):
            return page.result(more)
    if not page.lines:
        page.note(empty)
    return page.result()


def _add_section(page: Page, section: Section, resume_at: Position) -> Position | None:
    """Adds as many of the section's rows as fit. Returns where to continue if some are left."""
    rendered = section.render()
    if rendered is None:
        return None
    title, rows = rendered
    header = [title] if title else []
    digest = hashlib.sha256("\n".join(rows).encode(errors="replace")).hexdigest()[:16]
    first_row = resume_at.get("row", 0)
    if first_row and resume_at["digest"] != digest:
        header.insert(0, "-- this part changed since the last page, so it starts again")
        first_row = 0
    # The header is added together with the first row. A section without rows still gets one pass, for its header.
    for index in range(first_row, max(len(rows), 1)):
        lines = [*header, *rows[index : index + 1]]
        too_many_lines = page.lines and len(page.lines) + len(lines) > page.limits.page_lines
        if too_many_lines or not page.fits(*lines):
            return {"section": section.key, "row": index, "digest": digest}
        page.add(*lines, path=section.path if rows else "")
        header = []
    return None


def line_bytes(line: str) -> int:
    """Returns the line's size in UTF-8 bytes, including its newline."""
    if line.isascii():
        return len(line) + 1
    return len(line.encode(errors="replace")) + 1


def heading(path: str, *facts: str) -> str:
    """Returns the line that introduces a file: `== path (fact, fact)`. Empty facts are left out."""
    details = ", ".join(filter(None, facts))
    return f"== {path} ({details})" if details else f"== {path}"


def bare_path(path: str) -> str:
    """Returns a path for a line of its own, prefixed with `./` if it would look like a note or a heading."""
    return f"./{path}" if path.startswith(("-- ", "== ")) else path


def shorten_line(line: str, column: int = 0, width: int = 400) -> str:
    """Shortens a long line to the `width` characters around a column, and marks what was cut."""
    if len(line) <= width:
        return line
    start = max(0, min(column - width // 4, len(line) - width))
    end = start + width
    return f"{_cut_marker(start)}{line[start:end]}{_cut_marker(len(line) - end)}"


def _cut_marker(characters: int) -> str:
    return f"[cut: {characters:,} characters]" if characters else ""
