"""Reading files."""

import re
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from mcpapi.calls.arguments import InWorkspace, Name, Path
from mcpapi.calls.call import Call, Position, Result
from mcpapi.calls.pages import Page, heading, size_of
from mcpapi.tool import tool
from policies.base.text import one_line, quoted
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.checkout.document import Document
from sessions.workspaces.workspaces import commit_named

LineNumber = Annotated[int, Field(ge=1)]
LineCount = Annotated[int, Field(ge=1, le=2000)]

_RANGE = re.compile(r"(.+):([0-9]{1,9})(?:(-)([0-9]{0,9}))?")
_HEADING_BYTES = 120


class ReadFile(InWorkspace):
    path: Path
    start_line: LineNumber = 1
    max_lines: LineCount | None = None
    ref: Name | None = Field(None, description="Read it at this commit, branch or tag.")


@tool("Read a file", Permission.CONTENT_READ)
def read_file(call: Call, arguments: ReadFile) -> Result:
    """Numbered lines of one file, with the sha256 that a change to it needs."""
    checkout, page = call.checkout, Page(call)
    if arguments.ref:
        checkout = checkout.at(call.position.get("commit") or commit_named(call.workspace, checkout, arguments.ref))
    document = checkout.read(arguments.path).require_text()
    excerpt = _Excerpt(document, arguments.start_line, arguments.max_lines or page.limits.page_lines)
    more = excerpt.write(page, call.position, f"at {checkout.commit[:12]}" if arguments.ref else "")
    return page.result(more and {**more, "commit": checkout.commit})


class ReadMany(InWorkspace):
    paths: list[Path] = Field(min_length=1, max_length=20, description="Each is path or path:10-40.")


@tool("Read several files", Permission.CONTENT_READ)
def read_many(call: Call, arguments: ReadMany) -> Result:
    """Several files or line ranges in one call. A bad path does not fail the rest."""
    page = Page(call)
    waiting: list[tuple[int, Position]] = call.position.get("waiting") or [(n, {}) for n in range(len(arguments.paths))]
    unfinished = []
    for number, position in waiting:
        given = arguments.paths[number]
        if page.lines and page.room < size_of(given) + 4 * _HEADING_BYTES:
            unfinished.append((number, position))
            continue
        try:
            if more := _excerpt_for(call, given).write(page, position):
                unfinished.append((number, more))
        except Refusal as refusal:
            page.note(f"{one_line(given, 200)}: {refusal}")
    return page.result({"waiting": unfinished} if unfinished else None)


class ReadMore(InWorkspace):
    cursor: Name


@tool("Read on", Permission.CONTENT_READ)
def read_more(call: Call, arguments: ReadMore) -> Result:
    """The next page of a result that ended with a cursor."""
    raise AssertionError("Dispatch runs the cursor's own tool in its place.")


def _excerpt_for(call: Call, given: str) -> "_Excerpt":
    page_lines = call.checkout.rules.limits.page_lines
    if not (ranged := _RANGE.fullmatch(given)) or _is_a_file(call, given):
        return _Excerpt(call.checkout.read(given).require_text(), 1, page_lines)
    document, first = call.checkout.read(ranged[1]).require_text(), max(int(ranged[2]), 1)
    if ranged[4] and int(ranged[4]) < first:
        raise Refusal(Code.INVALID_ARGUMENT, "The range ends before it starts. Write it as path:10-40.")
    return _Excerpt(document, first, 2000, int(ranged[4])) if ranged[4] else _Excerpt(document, first, page_lines)


def _is_a_file(call: Call, given: str) -> bool:
    try:
        call.checkout.read(given)
    except Refusal:
        return False
    return True


@dataclass(frozen=True)
class _Excerpt:
    document: Document
    first: int
    count: int
    last: int | None = None

    def write(self, page: Page, position: Position, extra: str = "") -> Position | None:
        """Adds as much as fits, and returns where to go on."""
        document, total = self.document, len(self.document.lines)
        first, column = position.get("line", self.first), position.get("column", 0)
        if first > max(total, 1):
            problem = f"{quoted(document.path)} has {total:,} lines, so there is no line {first:,}."
            raise Refusal(Code.INVALID_ARGUMENT, f"{problem} Start earlier.")
        end = min(self.last or total, total)
        room = page.room - size_of(document.path) - _HEADING_BYTES
        rows, next_column = self._rows(first, min(end, first + self.count - 1), column, room, alone=not page.lines)
        if total and not rows:
            return {"line": first, "column": column}
        last = first + len(rows) - 1
        span = f"lines {first}-{last} of {total}" if total else "empty"
        facts = (span, f"sha256 {document.short_hash}", document.encoding.label, extra)
        page.add(
            heading(document.path, *facts, f"from column {column + 1}" if column else ""), *rows, path=document.path
        )
        if position.get("sha256", document.short_hash) != document.short_hash:
            page.note("the file changed since the last page")
        if next_column:
            page.note(f"line {last} is cut after {next_column:,} of {len(document.lines[last - 1]):,} characters")
        if next_column or last < end:
            return {"line": last + (not next_column), "column": next_column, "sha256": document.short_hash}
        return None

    def _rows(self, first: int, last: int, column: int, room: int, *, alone: bool) -> tuple[list[str], int]:
        lines = self.document.lines[first - 1 : last]
        lines[:1] = [line[column:] for line in lines[:1]]
        rows = [f"{number}\t{line}" for number, line in enumerate(lines, first)]
        if size_of("\n".join(rows)) <= room:
            return rows, 0
        fitting = 0
        while fitting < len(rows) and (room := room - size_of(rows[fitting])) >= 0:
            fitting += 1
        if fitting or not alone or not rows:
            return rows[:fitting], 0
        piece = lines[0].encode()[: max(room + size_of(rows[0]) - 16, 64)].decode(errors="ignore")
        return [f"{first}\t{piece}"], column + len(piece) if len(piece) < len(lines[0]) else 0
