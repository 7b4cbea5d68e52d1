"""Finds a checkout's root, Git directories and worktrees, without running Git."""

import os
import stat
from dataclasses import dataclass

from policies.refusal import Code, Refusal

_MAX_SMALL_FILE_BYTES = 8192


@dataclass(frozen=True, slots=True)
class Location:
    """Holds the paths of a checkout and its Git data, with every link resolved.

    `git_dir` belongs to this worktree alone. `common_dir` is shared by all of the repository's worktrees.
    """

    root: str
    git_dir: str
    common_dir: str

    def exists(self) -> bool:
        """Returns whether the root is still a checkout with the same Git directories."""
        return locate(self.root) == self

    def verify(self) -> None:
        """Raises a Refusal if the checkout was removed or now points at other Git directories."""
        if not self.exists():
            raise Refusal(
                Code.FORBIDDEN,
                "This checkout is gone, or is not the one that was registered. "
                "The owner must move it back, or remove it and register it again.",
            )


@dataclass(frozen=True, slots=True)
class DraftLocation(Location):
    """The location of a draft and its private Git repository. `source` is the checkout that it was made from."""

    source: Location

    def exists(self) -> bool:
        # The .git file leads to a repository for jobs and editors. We never follow it.
        return os.path.isfile(f"{self.root}/.git")


@dataclass(frozen=True, slots=True)
class Worktree:
    """Describes one worktree. It is `missing` if its folder is gone or no longer points back at the repository."""

    location: Location
    missing: bool = False
    prunable: bool = False
    locked: bool = False


def locate(folder: str) -> Location | None:
    """Returns the location of the checkout whose root is this folder, or None if the folder is not such a root."""
    root = os.path.realpath(folder)
    git_dir = f"{root}/.git"
    try:
        mode = os.lstat(git_dir).st_mode
    except (OSError, ValueError):
        return None
    if not stat.S_ISDIR(mode):
        # In a linked worktree or a submodule, .git is a file that names the Git directory.
        pointer = read_small_file(git_dir).removeprefix("gitdir: ")
        git_dir = os.path.realpath(os.path.join(root, pointer) if pointer else git_dir)
    if not os.path.isfile(f"{git_dir}/HEAD"):
        return None
    common_pointer = read_small_file(f"{git_dir}/commondir")
    common_dir = os.path.realpath(os.path.join(git_dir, common_pointer)) if common_pointer else git_dir
    return Location(root, git_dir, common_dir)


def enclosing_checkout(path: str) -> Location | None:
    """Returns the location of the innermost checkout that contains the path, or None if there is none."""
    folder = os.path.realpath(path)
    while True:
        location = locate(folder)
        parent = os.path.dirname(folder)
        if location is not None or parent == folder:
            return location
        folder = parent


def worktrees(location: Location) -> list[Worktree]:
    """Returns all the worktrees of a checkout's repository, with that checkout first."""
    common_dir = location.common_dir
    result = [Worktree(location)]
    main = locate(os.path.dirname(common_dir))
    if main and main.git_dir == common_dir and main != location:
        result.append(Worktree(main))
    for name in _names_in(f"{common_dir}/worktrees"):
        git_dir = f"{common_dir}/worktrees/{name}"
        dot_git_path = read_small_file(f"{git_dir}/gitdir")
        if dot_git_path and git_dir != location.git_dir:
            root = os.path.realpath(os.path.dirname(os.path.join(git_dir, dot_git_path)))
            result.append(_linked_worktree(Location(root, git_dir, common_dir)))
    return result


def read_small_file(path: str) -> str:
    """Returns the content of one of Git's one-line files, or "" if it can't be read."""
    try:
        handle = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return ""
    try:
        return os.fsdecode(os.read(handle, _MAX_SMALL_FILE_BYTES)).replace("\0", "").rstrip("\r\n")
    except OSError:
        return ""
    finally:
        os.close(handle)


def _linked_worktree(location: Location) -> Worktree:
    missing = not location.exists()
    locked = os.path.exists(f"{location.git_dir}/locked")
    return Worktree(location, missing=missing, prunable=missing and not locked, locked=locked)


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
