"""Cuts the pieces of a document that results show. Each is a `Quote`, so sending it records the file."""

from typing import NamedTuple

from policies.quoting import Quote, size_in_bytes
from repos.checkout.document import Document

_LINE_WIDTH = 400
# Kept free for the line number in front of a line that is cut.
_LINE_NUMBER_BYTES = 16
# At least this much of a cut line is shown, so that paging always advances.
_MIN_PIECE_BYTES = 64


class NumberedLines(NamedTuple):
    """Consecutive lines as one quote, each with its number and a tab in front."""

    quote: Quote
    line_count: int
    # If the last line is cut, the column at which it was, and its whole length.
    cut_at: int = 0
    cut_from: int = 0


class Span(NamedTuple):
    """A part of a document's text. `next_offset` is where the rest starts, or None if there is no more."""

    quote: Quote
    next_offset: int | None
    ends_line: bool


def quote_line(document: Document, number: int, column: int = 0, width: int = _LINE_WIDTH) -> Quote:
    """Returns one line, shortened around a column if it is long. Line numbers start at 1."""
    return document.quote(shorten_line(document.lines[number - 1], column, width))


def quote_lines(document: Document, first: int, last: int, *, column: int, room: int, may_cut: bool) -> NumberedLines:
    """Returns as many of the lines `first` to `last` as fit in `room` bytes, each with its number in front.

    The first line starts at `column`. If not even that line fits and `may_cut` is set, returns a piece of it.
    """
    lines = document.lines[first - 1 : last]
    if not lines:
        return NumberedLines(document.quote(""), 0)
    lines[0] = lines[0][column:]
    rows = [f"{number}\t{line}" for number, line in enumerate(lines, first)]
    # Usually all fit, and measuring them at once is faster than one by one.
    whole = document.quote("\n".join(rows))
    if size_in_bytes(whole) < room:
        return NumberedLines(whole, len(rows))
    count = _count_fitting(rows, room)
    if count or not may_cut:
        return NumberedLines(document.quote("\n".join(rows[:count])), count)
    piece_bytes = max(room - _LINE_NUMBER_BYTES, _MIN_PIECE_BYTES)
    piece = lines[0].encode()[:piece_bytes].decode(errors="ignore")
    cut_at = column + len(piece) if len(piece) < len(lines[0]) else 0
    return NumberedLines(document.quote(f"{first}\t{piece}"), 1, cut_at, column + len(lines[0]))


def quote_span(document: Document, offset: int, max_bytes: int) -> Span:
    """Returns as many whole lines as fit, from a character offset on, or the start of a line that is too long."""
    text = document.text[offset : offset + max_bytes].encode()[:max_bytes].decode(errors="ignore")
    if offset + len(text) >= len(document.text):
        return Span(document.quote(text), None, text.endswith("\n"))
    if "\n" in text:
        text = text[: text.rindex("\n") + 1]
    return Span(document.quote(text), offset + len(text), text.endswith("\n"))


def shorten_line(line: str, column: int = 0, width: int = _LINE_WIDTH) -> str:
    """Shortens a long line to the `width` characters around a column, and marks what was cut."""
    if len(line) <= width:
        return line
    start = max(0, min(column - width // 4, len(line) - width))
    end = start + width
    return f"{_cut_marker(start)}{line[start:end]}{_cut_marker(len(line) - end)}"


def _cut_marker(characters: int) -> str:
    return f"[cut: {characters:,} characters]" if characters else ""


def _count_fitting(rows: list[str], room: int) -> int:
    for count, row in enumerate(rows):
        room -= size_in_bytes(row) + 1
        if room < 0:
            return count
    return len(rows)
