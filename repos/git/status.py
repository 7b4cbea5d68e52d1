"""Reads a checkout's Git status. No policy is applied here, so entries can name denied files."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from repos.git.lfs import file_matches_pointer
from repos.git.location import read_small_file
from repos.git.objects import Objects
from repos.git.program import Git

# The operation in progress, by the name that marks it in the Git directory.
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry_pick",
    "REVERT_HEAD": "revert",
}

# The kinds of record for a tracked file in `git status --porcelain=v2`, and the fields before the path in each.
_CHANGED = "1"
_RENAMED = "2"
_UNMERGED = "u"
_FIELD_COUNTS = {_CHANGED: 7, _RENAMED: 8, _UNMERGED: 9}

_BRANCH_REF_PREFIX = "ref: refs/heads/"


@dataclass(frozen=True, slots=True)
class Entry:
    """Describes one changed or untracked file.

    `staged` and `unstaged` are Git's status letters, with "." for no change and "?" for an untracked file.
    """

    path: str
    staged: str
    unstaged: str
    old_path: str = ""
    conflicted: bool = False
    index_blob: str = ""


@dataclass(frozen=True)
class Status:
    """A checkout's Git status: its branch, upstream, operation in progress and changed files.

    `branch` is None for a detached HEAD, and `head` is None before the first commit.
    """

    branch: str | None = None
    head: str | None = None
    upstream: str | None = None
    ahead: int = 0
    behind: int = 0
    operation: str | None = None
    shallow: bool = False
    entries: tuple[Entry, ...] = field(default=(), repr=False)

    def counts(self) -> dict[str, int]:
        """Returns the numbers of changed files by kind, and of commits ahead of and behind the upstream."""
        changed = [entry for entry in self.entries if not entry.conflicted]
        return {
            "staged": sum(entry.staged not in ".?" for entry in changed),
            "unstaged": sum(entry.unstaged not in ".?" for entry in changed),
            "untracked": sum(entry.staged == "?" for entry in changed),
            "conflicted": len(self.entries) - len(changed),
            "ahead": self.ahead,
            "behind": self.behind,
        }


def read_status(git: Git, *, untracked: bool) -> Status:
    """Runs `git status`. Untracked files are listed only with `untracked`."""
    options = (
        "-uall" if untracked else "-uno",
        # Checking a submodule's files would run Git under that repository's config.
        "--ignore-submodules=dirty",
        # Finding renames needs blobs that a partial clone may lack.
        "--no-renames" if git.is_partial_clone() else "--renames",
        "--ahead-behind",
    )
    output = git.run("status", "--porcelain=v2", "--branch", "-z", *options)
    headers, entries = parse_status(os.fsdecode(output))
    branch = headers.get("branch.head")
    head = headers.get("branch.oid")
    ahead, _, behind = headers.get("branch.ab", "+0 -0").partition(" -")
    return Status(
        branch=None if branch == "(detached)" else branch,
        head=None if head == "(initial)" else head,
        upstream=headers.get("branch.upstream"),
        ahead=int(ahead),
        behind=int(behind),
        operation=operation_in_progress(git),
        shallow=git.is_shallow(),
        entries=tuple(_without_clean_lfs_files(git, entries)),
    )


def parse_status(output: str) -> tuple[dict[str, str], list[Entry]]:
    """Returns the headers and entries in the output of `git status --porcelain=v2 -z`. Skips malformed records."""
    headers: dict[str, str] = {}
    entries: list[Entry] = []
    records = iter(output.split("\0"))
    for record in records:
        kind, _, rest = record.partition(" ")
        if kind == "#":
            name, _, value = rest.partition(" ")
            headers[name] = value
        elif kind == "?":
            entries.append(Entry(rest, staged="?", unstaged="?"))
        elif kind in _FIELD_COUNTS:
            entry = _parse_tracked_entry(kind, rest, records)
            if entry:
                entries.append(entry)
    return headers, entries


def current_branch(git: Git) -> str | None:
    """Returns the name of the branch that is checked out, or None for a detached HEAD."""
    head = read_small_file(f"{git.location.git_dir}/HEAD")
    if head.endswith("/.invalid"):  # The reftable format keeps the real HEAD elsewhere.
        head = "ref: " + os.fsdecode(git.run_unchecked("symbolic-ref", "-q", "HEAD").output).strip()
    return head.removeprefix(_BRANCH_REF_PREFIX) if head.startswith(_BRANCH_REF_PREFIX) else None


def status_inputs(git: Git) -> list[str]:
    """Returns the paths of the files in the Git directories that a status depends on. Some may not exist."""
    location = git.location
    config = git.config()
    branch = read_small_file(f"{location.git_dir}/HEAD").removeprefix(_BRANCH_REF_PREFIX)
    remote = config.get(f"branch.{branch}.remote", "")
    upstream_ref = config.get(f"branch.{branch}.merge", "")
    remote_tracking_ref = f"refs/remotes/{remote}/{upstream_ref.removeprefix('refs/heads/')}"
    refs = (f"refs/heads/{branch}", upstream_ref or "HEAD", remote_tracking_ref)

    worktree_files = ("HEAD", "index", "config.worktree", "reftable/tables.list", "info/sparse-checkout", *_OPERATIONS)
    common_files = ("config", "packed-refs", "reftable/tables.list", "shallow", "info/attributes", *refs)
    return [
        *(f"{location.git_dir}/{name}" for name in worktree_files),
        *(f"{location.common_dir}/{name}" for name in common_files),
    ]


def _parse_tracked_entry(kind: str, text: str, records: Iterator[str]) -> Entry | None:
    """Parses the text after a record's kind. For a rename, it also takes the next record, which is the old path."""
    *fields, path = text.split(" ", _FIELD_COUNTS[kind])
    if len(fields) != _FIELD_COUNTS[kind]:
        return None
    letters, _submodule, _head_mode, _index_mode, _worktree_mode, _head_blob, index_blob, *_ = fields
    if len(letters) != 2:
        return None
    staged, unstaged = tuple(letters)
    old_path = next(records, "") if kind == _RENAMED else ""
    return Entry(path, staged, unstaged, old_path, conflicted=kind == _UNMERGED, index_blob=index_blob)


def operation_in_progress(git: Git) -> str | None:
    git_dir = git.location.git_dir
    for marker, operation in _OPERATIONS.items():
        if os.path.exists(f"{git_dir}/{marker}"):
            return operation
    if os.path.isdir(f"{git_dir}/reftable"):
        # The reftable format stores these as refs, not as files.
        for marker in ("CHERRY_PICK_HEAD", "REVERT_HEAD"):
            if git.run_unchecked("rev-parse", "-q", "--verify", marker).code == 0:
                return _OPERATIONS[marker]
    return None


def _without_clean_lfs_files(git: Git, entries: Iterable[Entry]) -> Iterator[Entry]:
    """Drops the unstaged modification that Git reports for an LFS file whose content matches its pointer."""
    if not os.path.isdir(f"{git.location.common_dir}/lfs"):
        yield from entries
        return
    objects = Objects(git)
    for entry in entries:
        is_clean = entry.unstaged == "M" and file_matches_pointer(
            git.location.root, entry.path, objects, entry.index_blob
        )
        if not is_clean:
            yield entry
        elif entry.staged != ".":
            yield Entry(entry.path, entry.staged, ".", entry.old_path)
