"""Lists the files of a commit."""

from functools import lru_cache

from policies.base.paths import is_valid
from repos.git.program import Git, split_records
from repos.system.listing import Listing, PathList

# Git's modes for regular files. Only very old repositories have the last.
FILE_MODES = ("100644", "100755", "100664")
_SUBMODULE_MODE = "160000"


@lru_cache(maxsize=6)
def commit_listing(git: Git, commit: str) -> Listing:
    """Returns a commit's regular files, with their blob ids, and its submodules. `commit` must be an id, not a ref."""
    blobs: dict[str, str] = {}
    submodules = []
    for record in split_records(git.run("ls-tree", "-r", "-z", "--full-tree", commit)):
        metadata, _, path = record.partition("\t")
        mode, _, blob = metadata.split(" ")
        if mode in FILE_MODES and is_valid(path):
            blobs[path] = blob
        elif mode == _SUBMODULE_MODE:
            submodules.append(path)
    return Listing(PathList(blobs), blobs, nested_repositories=tuple(submodules))
