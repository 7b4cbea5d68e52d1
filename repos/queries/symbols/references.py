"""Finds the occurrences of a name in code, leaving out comments and strings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import tree_sitter

from repos.checkout import Checkout
from repos.checkout.document import Document
from repos.parsing.languages import Language, language_of
from repos.parsing.names import whole_word_pattern
from repos.parsing.outline import MAX_PARSED_CHARS, Symbol, enclosing, symbols_in, without_sigil
from repos.queries.search.globs import Glob
from repos.queries.search.grep import FileMatches, OutOfTime, grep
from repos.queries.search.pattern import compile_pattern

_NON_CODE_NODE_TYPE = re.compile(r"comment|string|heredoc|regex|text|char")
# A string, a comment or a word.
_MACRO_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"?|//.*|\w+')
_MACRO_LOOKBEHIND_BYTES = 500


class Reference(NamedTuple):
    column: int
    # "definition", "top level", or "in" and the name of the enclosing definition.
    label: str


@dataclass(frozen=True)
class FileReferences:
    document: Document
    # One reference for each line that has any. None if the file is too large to parse.
    by_line: dict[int, Reference] | None


def find_references(
    checkout: Checkout, name: str, *, glob: Glob | None, start: str, deadline: float
) -> Iterator[FileReferences | OutOfTime]:
    """Yields the uses and definitions of a name outside comments and strings, by file, from the path `start` on.

    Only files in a supported language count. It ends with OutOfTime if the deadline passes.
    """
    pattern = compile_pattern(whole_word_pattern(without_sigil(name)), literal=False, case_sensitive=True)
    for finding in grep(checkout, pattern, glob=glob, start=start, deadline=deadline):
        if isinstance(finding, OutOfTime):
            yield finding
        elif isinstance(finding, FileMatches) and (language := language_of(finding.document.path)):
            document = finding.document
            if len(document.text) > MAX_PARSED_CHARS:
                yield FileReferences(document, None)
            elif references := _references_in(document, language, name):
                yield FileReferences(document, references)


def _references_in(document: Document, language: Language, name: str) -> dict[int, Reference]:
    if language.name == "php":
        # PHP writes a property both with and without its $.
        name = without_sigil(name)
    source = document.text.encode()
    parsed_source = language.blank_export_macros(source)
    tree = language.parse(source)
    symbols = symbols_in(language, tree)
    references: dict[int, Reference] = {}
    line = 1
    counted_to = 0
    for match in re.finditer(re.escape(name.encode()), source):
        line += source.count(b"\n", counted_to, match.start())
        counted_to = match.start()
        if line not in references and (_is_export_macro(parsed_source, match) or _is_code(tree, match)):
            references[line] = Reference(document.lines[line - 1].find(name), _label(symbols, name, line))
    return references


def _label(symbols: list[Symbol], name: str, line: int) -> str:
    if any(symbol.name == name and symbol.line == line for symbol in symbols):
        return "definition"
    parent = enclosing(symbols, line)
    return f"in {parent.qualified}" if parent else "top level"


def _is_export_macro(parsed_source: bytes, match: re.Match[bytes]) -> bool:
    """Returns whether the match is a whole word that was blanked out before parsing, and so is not in the tree."""
    start, end = match.span()
    if parsed_source[start:end] == match[0]:
        return False
    neighbours = match.string[max(start - 1, 0) : start] + match.string[end : end + 1]
    return not re.search(rb"\w", neighbours)


def _is_code(tree: tree_sitter.Tree, match: re.Match[bytes]) -> bool:
    """Returns whether the match is a whole token, outside any comment or string."""
    node = tree.root_node.descendant_for_byte_range(*match.span())
    if node is None:
        return False
    if node.type == "preproc_arg":
        # A macro's body is one token to the parser, so it is tokenized here.
        start = max(node.start_byte, match.start() - _MACRO_LOOKBEHIND_BYTES)
        tokens = _MACRO_TOKEN.finditer(match.string, start, match.end() + 1)
        return any(token.span() == match.span() for token in tokens)
    return node.text == match[0] and not _NON_CODE_NODE_TYPE.search(node.type)
