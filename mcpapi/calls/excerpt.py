"""Writes a range of a file's lines to a page, and continues it on the next."""

from dataclasses import dataclass
from typing import NamedTuple

from mcpapi.calls.call import Position
from mcpapi.calls.pages import Page, heading, line_bytes
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from repos.checkout.document import Document

# Kept free for a file's heading, not counting its path.
HEADING_BYTES = 120
# Kept free for the line number in front of a line that is cut.
_LINE_NUMBER_BYTES = 16
# At least this much of a cut line is shown, so that paging always advances.
_MIN_PIECE_BYTES = 64


class _Rows(NamedTuple):
    numbered_lines: list[str]
    # The column at which the last line was cut, or 0 if it is complete.
    cut_at: int = 0


@dataclass(frozen=True)
class Excerpt:
    """The lines of a document from `first_line` to `last_line`, or to its end. Line numbers start at 1."""

    document: Document
    first_line: int
    lines_per_page: int
    last_line: int | None = None

    def write(self, page: Page, position: Position, extra_fact: str = "") -> Position | None:
        """Adds a heading and as many lines as fit, starting at `position`. Returns where to continue if some are left.

        Raises a Refusal if the excerpt starts beyond the end of the file.
        """
        document = self.document
        total = len(document.lines)
        first = position.get("line", self.first_line)
        column = position.get("column", 0)
        if first > max(total, 1):
            problem = f"{quoted(document.path)} has {total:,} lines, so there is no line {first:,}."
            raise Refusal(Code.INVALID_ARGUMENT, f"{problem} Start earlier.")
        end = min(self.last_line or total, total)
        rows, cut_at = self._rows_that_fit(page, first, min(end, first + self.lines_per_page - 1), column)
        if total and not rows:
            return {"line": first, "column": column}
        last = first + len(rows) - 1
        page.add(self._heading(first, last, column, extra_fact), *rows, path=document.path)
        if position.get("sha256", document.short_hash) != document.short_hash:
            page.note("the file changed since the last page")
        if cut_at:
            page.note(f"line {last} is cut after {cut_at:,} of {len(document.lines[last - 1]):,} characters")
            return {"line": last, "column": cut_at, "sha256": document.short_hash}
        if last < end:
            return {"line": last + 1, "column": 0, "sha256": document.short_hash}
        return None

    def _heading(self, first: int, last: int, column: int, extra_fact: str) -> str:
        document = self.document
        span = f"lines {first}-{last} of {len(document.lines)}" if document.lines else "empty"
        offset = f"from column {column + 1}" if column else ""
        return heading(
            document.path, span, f"sha256 {document.short_hash}", document.encoding.label, extra_fact, offset
        )

    def _rows_that_fit(self, page: Page, first: int, last: int, column: int) -> _Rows:
        """Returns the whole lines that fit. If the first is too long even for an empty page, returns a piece of it."""
        lines = self.document.lines[first - 1 : last]
        if not lines:
            return _Rows([])
        lines[0] = lines[0][column:]
        rows = [f"{number}\t{line}" for number, line in enumerate(lines, first)]
        room = page.free_bytes - line_bytes(self.document.path) - HEADING_BYTES
        count = _count_fitting(rows, room)
        if count or page.lines:
            return _Rows(rows[:count])
        piece_bytes = max(room - _LINE_NUMBER_BYTES, _MIN_PIECE_BYTES)
        piece = lines[0].encode()[:piece_bytes].decode(errors="ignore")
        cut_at = column + len(piece) if len(piece) < len(lines[0]) else 0
        return _Rows([f"{first}\t{piece}"], cut_at)


def _count_fitting(rows: list[str], room: int) -> int:
    # Usually all fit, and measuring them at once is faster than the loop.
    if line_bytes("\n".join(rows)) <= room:
        return len(rows)
    for count, row in enumerate(rows):
        room -= line_bytes(row)
        if room < 0:
            return count
    return len(rows)
