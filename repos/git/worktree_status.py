"""Counts and states of a repository's worktrees, with no file's name."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from policies.base.text import one_line
from policies.refusal import Refusal
from repos.git.location import Location, Worktree, read_small_file
from repos.git.program import Git
from repos.git.status import read_status

_NEEDS = ("conflicted", "operation", "missing", "unreadable", "dirty", "behind", "ahead")

git_at = lru_cache(maxsize=1024)(Git)
_pool = ThreadPoolExecutor(2 * (os.cpu_count() or 1), "status")


def local_status(location: Location) -> dict[str, Any]:
    location.verify()
    status = read_status(git_at(location), untracked=True)
    names = {"branch": status.branch, "upstream": status.upstream}
    states = {"clean": not status.entries, "operation": status.operation, "head": status.head}
    return {**{key: name and one_line(name) for key, name in names.items()}, **status.counts(), **states}


def describe_worktrees(worktrees: Sequence[Worktree]) -> list[dict[str, Any]]:
    return list(_pool.map(_describe, worktrees))


def sort_by_attention(described: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(described, key=lambda each: [not _has(each, need) for need in _NEEDS])


def summary_of(described: Sequence[dict[str, Any]]) -> dict[str, int]:
    counts = {need: sum(_has(each, need) for each in described) for need in (*_NEEDS, "prunable")}
    return {"total": len(described), "needing_attention": sum(bool(each["attention"]) for each in described), **counts}


def default_branch(location: Location) -> str | None:
    head = read_small_file(f"{location.common_dir}/refs/remotes/origin/HEAD")
    if head.startswith("ref: "):
        return one_line(head.removeprefix("ref: refs/remotes/origin/"))
    refs = ("refs/remotes/origin/HEAD", "refs/heads/main", "refs/heads/master")
    listed = (
        git_at(location).run_unchecked("for-each-ref", "--format=%(symref:lstrip=3) %(refname:lstrip=2)", *refs).output
    )
    rows = sorted(os.fsdecode(listed).splitlines(), key=lambda row: row.startswith(" "))
    return one_line(rows[0].split()[0]) if rows else None


def _describe(worktree: Worktree) -> dict[str, Any]:
    described: dict[str, Any] = {"path": one_line(worktree.location.root), "missing": worktree.missing}
    described |= {"prunable": worktree.prunable, **({"locked": True} if worktree.locked else {})}
    if not worktree.missing:
        try:
            described |= local_status(worktree.location)
        except Refusal:
            described["unreadable"] = True
    return {**described, "attention": [need for need in _NEEDS if _has(described, need)]}


def _has(described: dict[str, Any], need: str) -> bool:
    return described.get("clean") is False if need == "dirty" else bool(described.get(need))
