"""Lists the tracked files, which are the paths in Git's index."""

from functools import cached_property

from policies.base.paths import nfc, parents
from repos.git.program import Git, split_records


class Tracked:
    """The set of paths in Git's index. `path in tracked` also matches a path by its NFC form."""

    def __init__(self, files: frozenset[str]) -> None:
        self.files = files

    def __contains__(self, path: str) -> bool:
        # On macOS, Git stores names in NFC, whichever Unicode form they have on disk.
        return path in self.files or (not path.isascii() and nfc(path) in self.files)

    def has_beneath(self, folder: str) -> bool:
        """Returns whether the folder contains a tracked file at any depth."""
        return folder in self._folders or nfc(folder) in self._folders

    @cached_property
    def _folders(self) -> frozenset[str]:
        direct_parents = {path.rpartition("/")[0] for path in self.files}
        folders = set(direct_parents)
        for folder in direct_parents:
            folders.update(parents(folder))
        return frozenset(folders)


def read_tracked(git: Git) -> Tracked:
    return Tracked(frozenset(split_records(git.run("ls-files", "-z"))))
