"""The paths in Git's index."""

import os
from functools import cached_property

from policies.base.paths import nfc, parents
from repos.git.program import Git


class Tracked:
    def __init__(self, files: frozenset[str]) -> None:
        self.files = files

    def __contains__(self, path: str) -> bool:
        # On macOS, Git stores names composed whatever the disk holds.
        return path in self.files or (not path.isascii() and nfc(path) in self.files)

    def has_beneath(self, folder: str) -> bool:
        return folder in self._folders or nfc(folder) in self._folders

    @cached_property
    def _folders(self) -> frozenset[str]:
        direct = {path.rpartition("/")[0] for path in self.files}
        return frozenset(direct.union(*map(parents, direct)))


def read_tracked(git: Git) -> Tracked:
    return Tracked(frozenset(os.fsdecode(git.run("ls-files", "-z")).split("\0")[:-1]))
