"""Finds the lines that hover shows for a definition: its doc comment and its signature."""

import re

from repos.checkout.document import Document
from repos.parsing.outline import Symbol

# A line that belongs to the definition below it: a comment, decorator, attribute or template header.
_LEADING_LINE = re.compile(r"\s*(//|/\*|\*|#(?!\s*(include|define|if|endif|else|pragma)\b)|@|\[.*\]\s*$|template\b)")
_DOCSTRING_START = re.compile(r"\s*[rRuU]?(?P<quote>\"\"\"|'''|\"|')")
# Parentheses inside a string must not be counted.
_STRING = re.compile(r"\"[^\"]*\"|'[()]+'")
# This limit applies to the comment, the signature and the docstring separately.
_MAX_SHOWN_LINES = 40
_MAX_COMMENT_LINES = 1000
_MAX_SCANNED_CHARS = 1000


def hover_lines(document: Document, symbol: Symbol) -> list[int]:
    """Returns the line numbers of a symbol's doc comment, signature and Python docstring.

    Of a long comment only the start is included, because the summary is there.
    """
    lines = document.lines
    comment = range(_comment_start(lines, symbol), symbol.first)
    last = _signature_end(lines, symbol)
    if document.path.endswith((".py", ".pyi")):
        last = _docstring_end(lines, last, symbol) or last
    return [*comment[:_MAX_SHOWN_LINES], *range(symbol.first, min(last, len(lines)) + 1)]


def _comment_start(lines: list[str], symbol: Symbol) -> int:
    first = symbol.first
    while first > 1 and symbol.first - first < _MAX_COMMENT_LINES:
        line_above = lines[first - 2]
        if not _LEADING_LINE.match(line_above):
            break
        first -= 1
    return first


def _signature_end(lines: list[str], symbol: Symbol) -> int:
    """Returns the first line, from the name's line on, after which no parenthesis is open."""
    last = min(symbol.last, symbol.line + _MAX_SHOWN_LINES)
    depth = 0
    for number, line in enumerate(lines[symbol.line - 1 : last], symbol.line):
        code = _STRING.sub("", line[:_MAX_SCANNED_CHARS])
        depth += code.count("(") - code.count(")")
        if depth <= 0:
            return number
    return symbol.line


def _docstring_end(lines: list[str], signature_end: int, symbol: Symbol) -> int | None:
    """Returns the last line to show of the docstring, or None if the body does not start with one."""
    last = min(symbol.last, signature_end + _MAX_SHOWN_LINES, len(lines))
    quote = ""
    for number, line in enumerate(lines[signature_end:last], signature_end + 1):
        if not quote:
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            opening = _DOCSTRING_START.match(line)
            if not opening:
                return None
            quote = opening["quote"]
            line = line[opening.end() :]
        if quote in line:
            return number
    return last if quote else None
