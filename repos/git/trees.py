"""The files of a commit."""

import os
from functools import lru_cache

from policies.base.paths import is_valid
from repos.git.program import Git
from repos.system.listing import Listing, PathList

FILE_MODES = ("100644", "100755", "100664")
_SUBMODULE = "160000"


@lru_cache(maxsize=6)
def commit_listing(git: Git, commit: str) -> Listing:
    blobs: dict[str, str] = {}
    submodules = []
    for record in os.fsdecode(git.run("ls-tree", "-r", "-z", "--full-tree", commit)).split("\0")[:-1]:
        about, _, path = record.partition("\t")
        mode, _, blob = about.split(" ")
        if mode in FILE_MODES and is_valid(path):
            blobs[path] = blob
        elif mode == _SUBMODULE:
            submodules.append(path)
    return Listing(PathList(blobs), blobs, nested_repositories=tuple(submodules))
