"""Reads the ids and files of the owner's stashes. None of this may reach a client."""

from repos.git.program import Git, split_records
from repos.git.trees import commit_listing


def stash_ids(git: Git) -> list[str]:
    """Returns the commit of each stash, newest first."""
    return git.run_unchecked("rev-list", "--walk-reflogs", "refs/stash", "--").output.decode().split()


def stashed_files(git: Git, stash: str) -> dict[str, str | None]:
    """Returns the blob of each file that the stash changes, or None for a file that it deletes."""
    head, _index, *untracked = git.run("rev-parse", f"{stash}^@").decode().split()
    changed = split_records(git.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", head, stash, "--"))
    tracked = commit_listing(git, stash).versions
    files = {path: str(tracked[path]) if path in tracked else None for path in changed}
    for commit in untracked:
        files.update({path: str(blob) for path, blob in commit_listing(git, commit).versions.items()})
    return files
