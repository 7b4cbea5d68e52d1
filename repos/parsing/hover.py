"""The lines that introduce a definition: its doc comment and its signature."""

import re

from repos.checkout.document import Document
from repos.parsing.outline import Symbol

_ABOVE = re.compile(r"\s*(//|/\*|\*|#(?!\s*(include|define|if|endif|else|pragma)\b)|@|\[.*\]\s*$|template\b)")
_DOCSTRING = re.compile(r"\s*[rRuU]?(\"\"\"|'''|\"|')")
_STRING = re.compile(r"\"[^\"]*\"|'[()]+'")
_MAX_LINES = 40
_LONGEST_COMMENT = 1000


def introduction(document: Document, symbol: Symbol) -> list[int]:
    """Of a long comment, the start, where its summary is."""
    lines, first = document.lines, symbol.first
    while first > 1 and symbol.first - first < _LONGEST_COMMENT and _ABOVE.match(lines[first - 2]):
        first -= 1
    last = _signature_end(lines, symbol)
    if document.path.endswith((".py", ".pyi")):
        last = _docstring_end(lines, last, symbol) or last
    return [*range(first, symbol.first)[:_MAX_LINES], *range(symbol.first, min(last, len(lines)) + 1)]


def _docstring_end(lines: list[str], signature_end: int, symbol: Symbol) -> int | None:
    body = lines[signature_end : min(symbol.last, signature_end + _MAX_LINES)]
    start = next((at for at, line in enumerate(body) if line.strip()[:1] not in ("", "#")), None)
    if start is None or not (opened := _DOCSTRING.match(body[start])):
        return None
    rest = [body[start][opened.end() :], *body[start + 1 :]]
    return signature_end + start + next((count for count, line in enumerate(rest, 1) if opened[1] in line), len(rest))


def _signature_end(lines: list[str], symbol: Symbol) -> int:
    depth = 0
    for number, line in enumerate(lines[symbol.line - 1 : min(symbol.last, symbol.line + _MAX_LINES)], symbol.line):
        code = _STRING.sub("", line[:1000])
        depth += code.count("(") - code.count(")")
        if depth <= 0:
            return number
    return symbol.line
