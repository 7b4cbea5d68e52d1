"""Reads one file's outline, and finds the name that one of its lines is about."""

import re

from policies.base.text import quoted
from policies.refusal import Code, Refusal
from repos.checkout import Checkout
from repos.checkout.document import Document
from repos.parsing.languages import SUPPORTED, language_of
from repos.parsing.names import split_name
from repos.parsing.outline import MAX_PARSED_CHARS, Symbol, enclosing, outline

_CALLED_NAME = re.compile(r"(\w+)\(")
_MAX_SCANNED_CHARS = 1000


def read_outline(checkout: Checkout, path: str) -> tuple[Document, list[Symbol]]:
    """Returns the file at a client's path, and its definitions. Refuses a file that can't be parsed."""
    document = checkout.read(path).require_text()
    language = language_of(document.path)
    if language is None or len(document.text) > MAX_PARSED_CHARS:
        problem = f"Symbols come from files of up to 1 MiB in {SUPPORTED}, and {quoted(document.path)} is not one."
        raise Refusal(Code.INVALID_ARGUMENT, f"{problem} Use grep or read_file.")
    return document, outline(language, document.text)


def name_at_line(checkout: Checkout, path: str, line: int) -> str:
    """Returns the name that the line defines, or else the first that it calls, or else the enclosing definition's.

    Raises Refusal if there is none. The name is the file's content, so search for it, but don't show it.
    """
    name = _find_name(*read_outline(checkout, path), line)
    if not split_name(" ".join(name.split())).name:
        raise Refusal(Code.NOT_FOUND, f"There is no symbol at line {line}. Give its name as symbol.")
    return name


def _find_name(document: Document, symbols: list[Symbol], line: int) -> str:
    for symbol in symbols:
        if symbol.line == line:
            return symbol.qualified
    text = document.lines[line - 1] if line <= len(document.lines) else ""
    if called := _CALLED_NAME.search(text[:_MAX_SCANNED_CHARS]):
        return called[1]
    parent = enclosing(symbols, line)
    return parent.qualified if parent else ""
