"""Where a checkout and its Git data are, read without running Git."""

import os
import stat
from dataclasses import dataclass

from policies.refusal import Code, Refusal


@dataclass(frozen=True, slots=True)
class Location:
    """Real paths, with every link resolved."""

    root: str
    git_dir: str
    common_dir: str

    def is_there(self) -> bool:
        return locate(self.root) == self

    def verify(self) -> None:
        if not self.is_there():
            raise Refusal(
                Code.FORBIDDEN,
                "This checkout is gone, or is not the one that was registered. "
                "The owner must move it back, or remove it and register it again.",
            )


@dataclass(frozen=True, slots=True)
class Worktree:
    location: Location
    missing: bool = False
    prunable: bool = False
    locked: bool = False


def locate(folder: str) -> Location | None:
    """The checkout whose root is this folder, if it is one."""
    root = os.path.realpath(folder)
    git_dir = f"{root}/.git"
    try:
        mode = os.lstat(git_dir).st_mode
    except (OSError, ValueError):
        return None
    if not stat.S_ISDIR(mode):
        pointer = read_small_file(git_dir).removeprefix("gitdir: ")
        git_dir = os.path.realpath(os.path.join(root, pointer) if pointer else git_dir)
    if not os.path.isfile(f"{git_dir}/HEAD"):
        return None
    shared = read_small_file(f"{git_dir}/commondir")
    return Location(root, git_dir, os.path.realpath(os.path.join(git_dir, shared)) if shared else git_dir)


def enclosing_checkout(path: str) -> Location | None:
    folder = os.path.realpath(path)
    while (location := locate(folder)) is None and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return location


def worktrees(location: Location) -> list[Worktree]:
    """This checkout first, then the repository's others. One counts as present only if it points back."""
    common = location.common_dir
    found = [Worktree(location)]
    if (main := locate(os.path.dirname(common))) and main.git_dir == common and main != location:
        found.append(Worktree(main))
    for name in _names_in(f"{common}/worktrees"):
        git_dir = f"{common}/worktrees/{name}"
        pointer = read_small_file(f"{git_dir}/gitdir")
        if pointer and git_dir != location.git_dir:
            linked = Location(os.path.realpath(os.path.dirname(os.path.join(git_dir, pointer))), git_dir, common)
            missing, locked = locate(linked.root) != linked, os.path.exists(f"{git_dir}/locked")
            found.append(Worktree(linked, missing=missing, prunable=missing and not locked, locked=locked))
    return found


def read_small_file(path: str) -> str:
    """One of Git's one-line files, or "" where there is none."""
    try:
        handle = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return ""
    try:
        return os.fsdecode(os.read(handle, 8192)).replace("\0", "").rstrip("\r\n")
    except OSError:
        return ""
    finally:
        os.close(handle)


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
