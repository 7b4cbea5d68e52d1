"""Definitions and references."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Literal

from pydantic import Field

from mcpapi.calls.arguments import InWorkspace, Path
from mcpapi.calls.call import Call, Result
from mcpapi.calls.pages import Page, Section, heading, paginate, window
from mcpapi.tool import tool
from mcpapi.tools.reading import LineNumber
from policies.base.text import counted, quoted
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.checkout import Checkout
from repos.checkout.document import Document
from repos.index.view import with_index_view
from repos.parsing.hover import introduction
from repos.parsing.languages import SUPPORTED, language_of
from repos.parsing.names import split_name
from repos.parsing.outline import MAX_PARSED_CHARS, Symbol, enclosing, outline
from repos.queries.search.globs import Glob, compile_glob
from repos.queries.search.grep import OutOfTime
from repos.queries.symbols import lookup
from repos.queries.symbols.references import references


class Symbols(InWorkspace):
    operation: Literal["outline", "search", "definition", "references", "hover"]
    symbol: str | None = Field(None, max_length=300, description="A name, or Class.method; for search, part of one.")
    path: Path | None = Field(None, description="The file to outline; otherwise where to look.")
    line: LineNumber | None = Field(None, description="With path, picks the symbol at this line.")


@tool("Look up symbols", Permission.CONTENT_READ)
def symbols(call: Call, arguments: Symbols) -> Result:
    """A file's outline, or a name's definitions, references in code, or signature and doc comment (hover).
    It matches names and does not resolve types."""
    checkout = call.checkout
    if arguments.operation == "outline":
        document, found = _outlined(checkout, arguments.path)
        return paginate(call, [Section("", lambda: _rendered(document, found, hover=False), document.path)], empty="")
    name = " ".join((arguments.symbol or _name_at(checkout, arguments)).split())
    if not split_name(name)[1]:
        raise Refusal(Code.INVALID_ARGUMENT, f"{quoted(name)} is not a name. Give one such as parse or Parser.parse.")
    # With a line, the path says where the name is used, and not where to look for it.
    glob = compile_glob(checkout, arguments.path) if arguments.path and not arguments.line else None
    if arguments.operation == "references":
        return _references(call, split_name(name)[1], glob)
    find = partial(
        lookup.definitions, checkout, given=name, part=arguments.operation == "search", deadline=call.deadline
    )
    defined = with_index_view(checkout, partial(find, glob=glob))
    if elsewhere := not defined.files and glob and arguments.operation != "search":
        defined = with_index_view(checkout, partial(find, glob=None))
    if arguments.line and arguments.path:
        defined.files.sort(key=lambda file: file[0] != checkout.parse(arguments.path or ""))
    sections = list(_sections(checkout, defined, hover=arguments.operation == "hover"))
    if elsewhere and defined.files:
        sections.insert(0, Section("", lambda: ("", ["-- none at that path; these are elsewhere"])))
    return paginate(call, sections, empty="no matches; try operation search, or grep")


def _outlined(checkout: Checkout, path: str | None) -> tuple[Document, list[Symbol]]:
    if not path:
        raise Refusal(Code.INVALID_ARGUMENT, "This needs a path. Give the file.")
    document = checkout.read(path).require_text()
    if language_of(document.path) is None or len(document.text) > MAX_PARSED_CHARS:
        problem = f"Symbols come from files of up to 1 MiB in {SUPPORTED}, and {quoted(document.path)} is not one."
        raise Refusal(Code.INVALID_ARGUMENT, f"{problem} Use grep or read_file.")
    return document, outline(language_of(document.path), document.text)


def _name_at(checkout: Checkout, arguments: Symbols) -> str:
    """What the line defines, or else the first thing that it calls, or else what it lies in."""
    if not (arguments.path and arguments.line):
        raise Refusal(Code.INVALID_ARGUMENT, f"{arguments.operation} needs symbol, or path and line. Give either.")
    document, found = _outlined(checkout, arguments.path)
    defined = next((symbol.qualified for symbol in found if symbol.line == arguments.line), None)
    called = re.search(r"(\w+)\(", "".join(document.lines[arguments.line - 1 : arguments.line])[:1000])
    around = enclosing(found, arguments.line)
    if not (name := defined or (called and called[1]) or (around and around.qualified)):
        raise Refusal(Code.NOT_FOUND, f"There is no symbol at line {arguments.line}. Give its name as symbol.")
    return name


def _sections(checkout: Checkout, defined: lookup.Found, *, hover: bool) -> Iterator[Section]:
    for number, (path, found) in enumerate(defined.files):
        yield Section(f"{number:07}", partial(_from_file, checkout, path, found, hover), path)
    if defined.unparsed:
        note = f"-- {counted(defined.unparsed, 'more file')} with this name went unparsed; narrow it with path"
        yield Section("end", lambda: ("", [note]))


def _from_file(checkout: Checkout, path: str, found: list[Symbol], hover: bool) -> tuple[str, list[str]] | None:
    try:
        return _rendered(checkout.document(path, checkout.read_listed_bytes(path)), found, hover=hover)
    except OSError:
        return None


def _rendered(document: Document, found: list[Symbol], *, hover: bool) -> tuple[str, list[str]]:
    rows: dict[int, str] = {}
    for symbol in (each for each in found if each.last <= len(document.lines)):
        numbers = introduction(document, symbol) if hover else []
        for number in numbers:
            rows.setdefault(number, _row(document, number))
        for number, following in pairwise(numbers):
            if following > number + 1:
                rows.setdefault(number + 1, f"-- cut: {counted(following - number - 1, 'more line')} of this comment")
        about = f"{symbol.kind} {symbol.qualified}, lines {symbol.first}-{symbol.last}"
        if hover or symbol.line not in rows:
            rows[symbol.line] = f"{_row(document, symbol.line)}  [{about}]"
        else:
            rows[symbol.line] += f" [{about}]" * (len(rows[symbol.line]) < 1000)
    return _heading(document), [rows[number] for number in sorted(rows)] or ["-- no definitions"]


def _references(call: Call, name: str, glob: Glob | None) -> Result:
    page, position = Page(call), call.position
    for uses in references(call.checkout, name, glob=glob, start=position.get("path", ""), deadline=call.deadline):
        if isinstance(uses, OutOfTime):
            return page.result({"path": uses.next_path})
        document, title = uses.document, [_heading(uses.document)]
        if uses.lines is None:
            if not page.fits(note := f"-- not parsed, over 1 MiB: {document.path}"):
                return page.result({"path": document.path})
            page.add(note)
        for line, (column, place) in (uses.lines or {}).items():
            if document.path != position.get("path") or line >= position.get("line", 0):
                row = f"{_row(document, line, column)}  [{place}]"
                if len(page.lines) >= page.limits.page_lines or not page.fits(*title, row):
                    return page.result({"path": document.path, "line": line})
                page.add(*title, row, path=document.path)
                title = []
    if not page.lines:
        page.note("no matches")
    return page.result()


def _heading(document: Document) -> str:
    return heading(document.path, f"sha256 {document.short_hash}")


def _row(document: Document, number: int, column: int = 0) -> str:
    return f"{number}:{window(document.lines[number - 1], column, 240)}"
