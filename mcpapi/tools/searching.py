"""Finding files by name and by content."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated

from pydantic import Field

from mcpapi.calls.arguments import InWorkspace, Name
from mcpapi.calls.call import Call, Position, Result
from mcpapi.calls.pages import Page, bare_path, heading, window
from mcpapi.tool import tool
from policies.rules.permissions import Permission
from repos.queries.search import grep as search
from repos.queries.search.globs import compile_glob
from repos.queries.search.pattern import compile_pattern

Limit = Annotated[int, Field(ge=1, le=5000)]


class Glob(InWorkspace):
    pattern: Name = Field(description="Such as src/**/*.{ts,tsx}. With no slash it matches at any depth.")
    limit: Limit | None = None


@tool("Find files by name", Permission.CONTENT_READ)
def glob(call: Call, arguments: Glob) -> Result:
    """Paths that match a glob, or all beneath a folder, in path order."""
    page, start = Page(call), call.position.get("path", "")
    limit = arguments.limit or page.limits.page_lines
    for path in compile_glob(call.checkout, arguments.pattern).select(call.checkout):
        if path >= start:
            if len(page.lines) == limit or not page.fits(path):
                return page.result({"path": path})
            page.add(bare_path(path))
    return _closed(call, page, "no matches")


class Grep(InWorkspace):
    pattern: str = Field(min_length=1, max_length=4096, description="An RE2 expression, matched within a line.")
    literal: bool = False
    case_sensitive: bool = True
    glob: Name | None = Field(None, description="Only these files, or this folder. A leading ! excludes.")
    context: int = Field(0, ge=0, le=100)
    files_only: bool = False
    limit: Limit | None = None


@tool("Search file contents", Permission.CONTENT_READ)
def grep(call: Call, arguments: Grep) -> Result:
    """Matching lines as line:text under each file; context lines are line-text."""
    page, checkout = Page(call), call.checkout
    findings = search.grep(
        checkout,
        compile_pattern(arguments.pattern, arguments.literal, arguments.case_sensitive),
        glob=compile_glob(checkout, arguments.glob) if arguments.glob else None,
        start=call.position.get("path", ""),
        deadline=call.deadline,
    )
    writer = _MatchWriter(page, arguments, call.position)
    for finding in findings:
        if isinstance(finding, search.OutOfTime):
            page.note("the search took long, and has not reached the end")
            return page.result({"path": finding.next_path})
        if isinstance(finding, search.TooLargeToSearch):
            page.note(f"not searched, over 64 MiB: {finding.path}")
        elif more := writer.write(finding):
            return page.result(more)
    spans_lines = not arguments.literal and "\\n" in arguments.pattern.replace("^\\n", "")
    return _closed(call, page, "no matches" + "; a pattern matches within one line" * spans_lines)


def _closed(call: Call, page: Page, empty: str) -> Result:
    if not page.lines:
        page.note(empty)
    if nested := call.checkout.nested_repositories():
        page.note(f"skipped submodules and nested repositories: {', '.join(nested[:10])}{', …' * (len(nested) > 10)}")
    return page.result()


class _MatchWriter:
    def __init__(self, page: Page, arguments: Grep, position: Position) -> None:
        self._page, self._arguments, self._position = page, arguments, position
        self._left = arguments.limit or page.limits.page_lines

    def write(self, found: search.FileMatches) -> Position | None:
        """Returns where to go on, if the page is full."""
        page, document = self._page, found.document
        if self._arguments.files_only:
            if not self._left or not page.fits(document.path):
                return {"path": document.path}
            self._left -= 1
            page.add(bare_path(document.path))
            return None
        start = self._position.get("line", 1) if self._position.get("path") == document.path else 1
        title = [heading(document.path, f"sha256 {document.short_hash}", document.encoding.label)]
        for number, row in self._rows(found, start):
            if row is None or not page.fits(*title, row):
                return {"path": document.path, "line": number}
            page.add(*title, row, path=document.path)
            title = []
        return None

    def _rows(self, found: search.FileMatches, start: int) -> Iterator[tuple[int, str | None]]:
        """A row of None means that the limit is reached and the file has another match."""
        lines, context = found.document.lines, self._arguments.context
        matches = list(islice((match for match in found.matches if match.line >= start), self._left + 1))
        beyond = matches.pop().line if len(matches) > self._left else None
        self._left -= len(matches)
        columns, following = {match.line: match.column for match in matches}, start
        for match in matches:
            last = min(match.line + context, len(lines), beyond - 1 if beyond else len(lines))
            for number in range(max(match.line - context, following), last + 1):
                yield (
                    number,
                    f"{number}{':' if number in columns else '-'}{window(lines[number - 1], columns.get(number, 0))}",
                )
            following = max(following, last + 1)
        if beyond:
            yield following, None
