"""Turns a client's ref into a commit that the repository's history really holds."""

import re
from collections.abc import Mapping, Sequence

from policies.base.text import quoted
from policies.refusal import Code, Refusal
from repos.git.program import Git

# No colon, which names a blob, and no ^{/text}, which searches unmasked messages.
_REF = re.compile(r"((?!-)[^\x00-\x20\x7f~^:?*\[\\{}]*?(?:@\{(?:u|upstream)\})?)((?:[~^]\d{0,6}){0,20})")
_PUBLISHED = ("HEAD", "--branches", "--tags", "--remotes")


def resolve_commit(git: Git, ref: str, *, pinned: Mapping[str, str] | None = None) -> str:
    """In a pinned review, `pinned` gives the commits that its refs meant, and only their history is in reach."""
    parts = _REF.fullmatch(ref.strip()) if len(ref) <= 1000 else None
    if parts and parts[1] and ".." not in ref:
        commit = _commit(git, (pinned or {}).get(parts[1], parts[1]) + parts[2])
        if commit and _reachable(git, commit, list(pinned.values()) if pinned else _PUBLISHED):
            return commit
    reach = "this review's commits" if pinned else "HEAD, a branch, a tag or a remote"
    raise Refusal(Code.NOT_FOUND, f"{quoted(ref)} is not a commit reachable from {reach}. Find one with git_log.")


def head_commit(git: Git) -> str | None:
    """None before the first commit."""
    return _commit(git, "HEAD")


def fork_point(git: Git, base: str, head: str) -> str:
    """Where head left base, so that a diff shows what merging it would bring."""
    return git.run_unchecked("merge-base", base, head).output.decode().strip() or base


def _commit(git: Git, name: str) -> str | None:
    finished = git.run_unchecked("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return finished.output.decode().strip() if finished.code == 0 else None


def _reachable(git: Git, commit: str, tips: Sequence[str]) -> bool:
    return commit in tips or not git.run("rev-list", "--ignore-missing", "-1", commit, "--not", *tips, "--")
