"""Git's view of a checkout, before any policy applies."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from policies.refusal import Refusal
from repos.git.location import Location, read_small_file
from repos.git.objects import Objects
from repos.git.program import Git
from repos.system.handles import open_file, open_folder

_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry_pick",
    "REVERT_HEAD": "revert",
}
LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\nsize (\d+)\n")


@dataclass(frozen=True, slots=True)
class Entry:
    """`staged` and `unstaged` are Git's letters, with "." for no change and "?" for an untracked file."""

    path: str
    staged: str
    unstaged: str
    old_path: str = ""
    conflicted: bool = False
    index_blob: str = ""


@dataclass(frozen=True)
class Status:
    branch: str | None = None
    head: str | None = None
    upstream: str | None = None
    ahead: int = 0
    behind: int = 0
    operation: str | None = None
    shallow: bool = False
    entries: tuple[Entry, ...] = field(default=(), repr=False)

    def counts(self) -> dict[str, int]:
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
    # Looking into a submodule would run Git under that repository's config; renames would need absent blobs.
    options = ["--ignore-submodules=dirty", "--no-renames" if git.is_partial_clone() else "--renames", "--ahead-behind"]
    output = git.run("status", "--porcelain=v2", "--branch", "-z", "-uall" if untracked else "-uno", *options)
    headers, entries = parse_status(os.fsdecode(output))
    ahead, _, behind = headers.get("branch.ab", "+0 -0").partition(" -")
    return Status(
        branch=None if headers.get("branch.head") == "(detached)" else headers.get("branch.head"),
        head=None if headers.get("branch.oid") == "(initial)" else headers.get("branch.oid"),
        upstream=headers.get("branch.upstream"),
        ahead=int(ahead),
        behind=int(behind),
        operation=_operation(git),
        shallow=git.is_shallow(),
        entries=tuple(_without_clean_lfs_files(git, entries)),
    )


def parse_status(output: str) -> tuple[dict[str, str], list[Entry]]:
    headers: dict[str, str] = {}
    entries: list[Entry] = []
    records = iter(output.split("\0"))
    for record in records:
        kind, _, rest = record.partition(" ")
        if kind == "#":
            name, _, value = rest.partition(" ")
            headers[name] = value
        elif kind == "?":
            entries.append(Entry(rest, "?", "?"))
        elif count := {"1": 7, "2": 8, "u": 9}.get(kind):
            *fields, path = rest.split(" ", count)
            if len(fields) == count and len(fields[0]) == 2:
                old_path = next(records, "") if kind == "2" else ""
                entries.append(Entry(path, fields[0][0], fields[0][1], old_path, kind == "u", fields[6]))
    return headers, entries


def current_branch(git: Git) -> str | None:
    """None for a detached HEAD."""
    head = read_small_file(f"{git.location.git_dir}/HEAD")
    if head.endswith("/.invalid"):  # Reftable keeps the real HEAD elsewhere.
        head = "ref: " + os.fsdecode(git.run_unchecked("symbolic-ref", "-q", "HEAD").output).strip()
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref: refs/heads/") else None


def status_inputs(git: Git) -> list[str]:
    """The files of Git's own that a status depends on."""
    location, config = git.location, git.config()
    own = ("HEAD", "index", "config.worktree", "reftable/tables.list", "info/sparse-checkout", *_OPERATIONS)
    shared = ["config", "packed-refs", "reftable/tables.list", "shallow", "info/attributes"]
    head = read_small_file(f"{location.git_dir}/HEAD").removeprefix("ref: refs/heads/")
    remote, merge = config.get(f"branch.{head}.remote", ""), config.get(f"branch.{head}.merge", "")
    shared += [f"refs/heads/{head}", merge or "HEAD", f"refs/remotes/{remote}/{merge.removeprefix('refs/heads/')}"]
    return [*(f"{location.git_dir}/{name}" for name in own), *(f"{location.common_dir}/{name}" for name in shared)]


def _operation(git: Git) -> str | None:
    git_dir = git.location.git_dir
    for marker, operation in _OPERATIONS.items():
        if os.path.exists(f"{git_dir}/{marker}"):
            return operation
    if os.path.isdir(f"{git_dir}/reftable"):
        for marker in ("CHERRY_PICK_HEAD", "REVERT_HEAD"):
            if git.run_unchecked("rev-parse", "-q", "--verify", marker).code == 0:
                return _OPERATIONS[marker]
    return None


def _without_clean_lfs_files(git: Git, entries: Iterable[Entry]) -> Iterator[Entry]:
    """With filters off, Git compares a touched LFS file with its pointer and calls it modified."""
    objects = Objects(git) if os.path.isdir(f"{git.location.common_dir}/lfs") else None
    for entry in entries:
        if not (objects and entry.unstaged == "M" and _matches_pointer(git.location, objects, entry)):
            yield entry
        elif entry.staged != ".":
            yield Entry(entry.path, entry.staged, ".", entry.old_path)


def _matches_pointer(location: Location, objects: Objects, entry: Entry) -> bool:
    parent, _, name = entry.path.rpartition("/")
    try:
        if not (pointer := LFS_POINTER.fullmatch(objects.read(entry.index_blob, 1024))):
            return False
        with open_folder(location.root, parent) as folder, open_file(folder, name, hard_links=True) as (handle, status):
            if status.st_size != int(pointer[2]):
                return False
            with open(handle, "rb", closefd=False) as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == pointer[1].decode()
    except (OSError, Refusal):
        return False
