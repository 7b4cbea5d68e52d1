"""The lines that introduce a definition: its doc comment and its signature."""

import re

from repos.document import Document
from repos.symbols.outline import Symbol

_ABOVE = re.compile(r"\s*(//|/\*|\*|#(?!\s*(include|define|if|endif|else|pragma)\b)|@|\[.*\]\s*$|template\b)")
_DOCSTRING = re.compile(r"\s*[rRuU]?(\"\"\"|'''|\"|')")
_MAX_LINES = 40


def introduction(document: Document, symbol: Symbol) -> range:
    lines, first = document.lines, symbol.first
    while first > 1 and symbol.first - first < _MAX_LINES and _ABOVE.match(lines[first - 2]):
        first -= 1
    last = _signature_end(lines, symbol)
    if document.path.endswith((".py", ".pyi")) and last < symbol.last and (opened := _DOCSTRING.match(lines[last])):
        rest = [lines[last][opened.end() :], *lines[last + 1 : min(symbol.last, last + _MAX_LINES)]]
        last += next((count for count, line in enumerate(rest, 1) if opened[1] in line), len(rest))
    return range(first, min(last, len(lines)) + 1)


def _signature_end(lines: list[str], symbol: Symbol) -> int:
    depth = 0
    for number, line in enumerate(lines[symbol.line - 1 : min(symbol.last, symbol.line + _MAX_LINES)], symbol.line):
        depth += line.count("(") - line.count(")")
        if depth <= 0:
            return number
    return symbol.line
