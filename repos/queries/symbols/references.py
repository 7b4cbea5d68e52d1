"""Where a name stands in code, and not in a comment or a string."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter

from repos.checkout import Checkout
from repos.checkout.document import Document
from repos.parsing.languages import language_of
from repos.parsing.names import as_word
from repos.parsing.outline import MAX_PARSED_CHARS, bare, enclosing, symbols_in
from repos.queries.search.globs import Glob
from repos.queries.search.grep import FileMatches, OutOfTime, grep
from repos.queries.search.pattern import compile_pattern

_NOT_CODE = re.compile(r"comment|string|heredoc|regex|text|char")
_MACRO_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"?|//.*|\w+')
_MACRO_CONTEXT = 500


@dataclass(frozen=True)
class Uses:
    document: Document
    # By line: the column, and where that is. None for a file that is too large to parse.
    lines: dict[int, tuple[int, str]] | None


def references(
    checkout: Checkout, name: str, *, glob: Glob | None, start: str, deadline: float
) -> Iterator[Uses | OutOfTime]:
    pattern = compile_pattern(as_word(bare(name)), False, True)
    for finding in grep(checkout, pattern, glob=glob, start=start, deadline=deadline):
        if isinstance(finding, OutOfTime):
            yield finding
        elif isinstance(finding, FileMatches) and (uses := _uses_in(finding.document, name)) != {}:
            yield Uses(finding.document, uses)


def _uses_in(document: Document, name: str) -> dict[int, tuple[int, str]] | None:
    if (language := language_of(document.path)) is None:
        return {}
    if len(document.text) > MAX_PARSED_CHARS:
        return None
    # PHP writes a property both with and without its $.
    name = bare(name) if language.name == "php" else name
    source, wanted = document.text.encode(), name.encode()
    tree, parsed = language.parse(source), language.readable(source)
    symbols, uses = symbols_in(language, tree), dict[int, tuple[int, str]]()
    line, counted_to = 1, 0
    for found in re.finditer(re.escape(wanted), source):
        line, counted_to = line + source.count(b"\n", counted_to, found.start()), found.start()
        if line in uses:
            continue
        blanked = parsed[found.start() : found.end()] != wanted and _is_whole(source, found)
        if blanked or _is_code(tree.root_node.descendant_for_byte_range(*found.span()), found):
            around = enclosing(symbols, line)
            defines = any(symbol.name == name and symbol.line == line for symbol in symbols)
            place = "definition" if defines else f"in {around.qualified}" if around else "top level"
            uses[line] = (document.lines[line - 1].find(name), place)
    return uses


def _is_code(node: tree_sitter.Node | None, found: re.Match[bytes]) -> bool:
    if node and node.type == "preproc_arg":
        # A macro's body is one token to the parser.
        near = (max(node.start_byte, found.start() - _MACRO_CONTEXT), found.end() + 1)
        return any(each.span() == found.span() for each in _MACRO_TOKEN.finditer(found.string, *near))
    return node is not None and node.text == found[0] and not _NOT_CODE.search(node.type)


def _is_whole(source: bytes, found: re.Match[bytes]) -> bool:
    return not re.search(
        rb"\w", source[max(found.start() - 1, 0) : found.start()] + source[found.end() : found.end() + 1]
    )
