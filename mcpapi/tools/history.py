"""Git status, diffs, log and blame."""

import time
from collections.abc import Callable, Iterator
from functools import cache, partial

from pydantic import Field

from mcpapi.calls.arguments import InWorkspace, Name, Path
from mcpapi.calls.call import Call, Result
from mcpapi.calls.pages import Page, Section, heading, paginate, window
from mcpapi.tool import tool
from mcpapi.tools.reading import LineCount, LineNumber
from policies.base.text import counted, many_lines, one_line, quoted
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.checkout.patches import Patch
from repos.git.refs import head_commit
from repos.git.status import Entry, Status
from repos.history import diff, log
from repos.history.blame import blame
from sessions.workspaces.workspaces import commit_named

_SUMMARY_FROM_FILES = 2
_SUMMARY_FROM_LINES = 100
_MESSAGE_LINES = 12
_FILES_A_COMMIT = 12


@tool("Git status", Permission.CONTENT_READ)
def git_status(call: Call, arguments: InWorkspace) -> Result:
    """The branch, and each changed file with Git's two letters: staged, then unstaged."""
    if call.workspace.head:
        pins = f"base {call.workspace.base[:12]}, head {call.workspace.head[:12]}"
        return Result(f"-- pinned review: {pins}; the working tree plays no part, so use git_diff")
    status = call.checkout.status()
    rows = [f"-- {_describe(status)}", *(map(_status_row, status.entries) if status.entries else ["-- clean"])]
    return paginate(call, [Section("", lambda: ("", rows))], empty="")


def _describe(status: Status) -> str:
    facts = [
        f"branch {one_line(status.branch)}" if status.branch else "detached HEAD",
        f"at {status.head[:12]}" if status.head else "no commits yet",
        status.upstream and f"ahead {status.ahead} and behind {status.behind} of {one_line(status.upstream)}",
        status.operation and f"{status.operation} in progress",
        status.shallow and "shallow clone",
    ]
    return ", ".join(fact for fact in facts if fact)


def _status_row(entry: Entry) -> str:
    name = f"{entry.old_path} -> {entry.path}" if entry.old_path else entry.path
    return f"{(entry.staged + entry.unstaged).replace('.', ' ')} {name}{' (conflicted)' * entry.conflicted}"


class GitDiff(InWorkspace):
    base_ref: Name | None = None
    head_ref: Name | None = None
    path: Path | None = None
    stat: bool = Field(False, description="Only the per-file summary.")


@tool("Git diff", Permission.CONTENT_READ)
def git_diff(call: Call, arguments: GitDiff) -> Result:
    """By default HEAD against the working tree, new files included; in a pinned review, its own commits."""
    checkout, workspace = call.checkout, call.workspace
    base, head = call.position.get("commits") or (
        commit_named(workspace, checkout, arguments.base_ref)
        if arguments.base_ref
        else workspace.fork or head_commit(checkout.git),
        commit_named(workspace, checkout, arguments.head_ref) if arguments.head_ref else workspace.head or None,
    )
    files = diff.changed_files(checkout, base, head, within=checkout.parse(arguments.path or "")).files
    patch = cache(partial(diff.patch_for, checkout))
    sections = [Section("", partial(_summary, call, files, patch, arguments.stat))]
    if not arguments.stat:
        sections += [Section(change.path, partial(_file_diff, change, patch), change.path) for change in files]
    result = paginate(call, sections, empty="no changes")
    return Result(result.text, result.paths, result.more and {**result.more, "commits": [base, head]})


PatchOf = Callable[[diff.ChangedFile], Patch | None]


def _summary(
    call: Call, files: list[diff.ChangedFile], patch_of: PatchOf, always: bool
) -> tuple[str, list[str]] | None:
    # Counting the lines of a huge diff can outlast the call; its files are still named.
    patches = [
        (each, patch_of(each) if time.monotonic() < call.deadline else Patch(note="not counted")) for each in files
    ]
    real = [(change, patch) for change, patch in patches if patch]
    large = len(real) >= _SUMMARY_FROM_FILES or sum(len(patch.lines) for _, patch in real) >= _SUMMARY_FROM_LINES
    if not real or not (always or large):
        return None
    added, removed = sum(patch.added for _, patch in real), sum(patch.removed for _, patch in real)
    rows = [f"{change.path} ({', '.join(_facts(change, patch))})" for change, patch in real]
    return "", [f"-- {counted(len(real), 'file')} changed, +{added} -{removed}", *rows]


def _file_diff(change: diff.ChangedFile, patch_of: PatchOf) -> tuple[str, list[str]] | None:
    patch = patch_of(change)
    return (heading(change.path, *_facts(change, patch)), patch.lines) if patch else None


def _facts(change: diff.ChangedFile, patch: Patch) -> list[str]:
    return [fact for fact in (change.kind, patch.lines and f"+{patch.added} -{patch.removed}", patch.note) if fact]


class GitLog(InWorkspace):
    ref: Name | None = None
    path: Path | None = None
    query: Name | None = Field(None, description="Text in the message, in any case.")
    limit: int = Field(20, ge=1, le=5000)


@tool("Git log", Permission.CONTENT_READ)
def git_log(call: Call, arguments: GitLog) -> Result:
    """Commits, newest first, each with its message and files."""
    checkout, page = call.checkout, Page(call)
    start = call.position.get("commit") or (
        commit_named(call.workspace, checkout, arguments.ref)
        if arguments.ref
        else checkout.commit or head_commit(checkout.git)
    )
    skip, left, path = call.position.get("skip", 0), arguments.limit, checkout.parse(arguments.path or "")
    query = one_line(arguments.query or "")
    for seen, commit in enumerate(
        log.commits(checkout, start, path=path, query=query, skip=skip) if start else (), skip
    ):
        rows = list(_commit_rows(commit)) if commit else []
        if (rows and not (left and page.fits(*rows))) or (seen > skip and time.monotonic() > call.deadline):
            return page.result({"commit": start, "skip": seen})
        page.add(*rows)
        left -= bool(rows)
    if not page.lines:
        page.note("no commits")
    if checkout.git.is_shallow():
        page.note("shallow clone: older history is not on this machine")
    return page.result()


def _commit_rows(commit: log.Commit) -> Iterator[str]:
    yield f"commit {commit.id[:12]} {commit.date} {one_line(commit.author, 100)}{' (merge)' * commit.is_merge}"
    message = [line for line in many_lines(commit.message).split("\n") if line.strip()]
    yield from (f"    {window(line)}" for line in message[:_MESSAGE_LINES])
    if len(message) > _MESSAGE_LINES:
        yield f"    [cut: {counted(len(message) - _MESSAGE_LINES, 'more line')}]"
    if commit.files:
        others = len(commit.files) - _FILES_A_COMMIT
        yield f"  files: {', '.join(commit.files[:_FILES_A_COMMIT])}{f' and {others:,} more' * (others > 0)}"


class GitBlame(InWorkspace):
    path: Path
    start_line: LineNumber = 1
    max_lines: LineCount | None = None


@tool("Git blame", Permission.CONTENT_READ)
def git_blame(call: Call, arguments: GitBlame) -> Result:
    """A file's numbered lines, each run of them under the commit that last changed it."""
    page, document = Page(call), call.checkout.read(arguments.path).require_text()
    first, total = call.position.get("line", arguments.start_line), len(document.lines)
    if not total:
        page.add(heading(document.path, "empty", f"sha256 {document.short_hash}"), path=document.path)
        return page.result()
    if first > total:
        raise Refusal(Code.INVALID_ARGUMENT, f"{quoted(document.path)} has {total:,} lines. Start earlier.")
    last = min(first + (arguments.max_lines or page.limits.page_lines) - 1, total)
    origins, previous = blame(call.checkout, document, first, last), ""
    page.add(
        heading(document.path, f"from line {first} of {total}", f"sha256 {document.short_hash}"), path=document.path
    )
    for number in range(first, last + 1):
        origin = origins.get(number)
        label = (
            f"-- {origin.commit[:12]} {origin.date} {one_line(origin.author, 100)}" if origin else "-- not committed"
        )
        rows = [*([label] if label != previous else []), f"{number}\t{window(document.lines[number - 1])}"]
        if number > first and not page.fits(*rows):
            return page.result({"line": number})
        page.add(*rows)
        previous = label
    return page.result({"line": last + 1} if last < total else None)
