"""How often each file has changed lately. Fixes tend to land where the work is."""

import math
import os
from collections import Counter
from functools import lru_cache

from policies.refusal import Refusal
from repos.checkout import Checkout
from repos.fs.signature import signature_of
from repos.git.program import Git

_COMMITS = 600
# A commit that touches more is a rename or a reformatting.
_MAX_FILES_A_COMMIT = 20
_MANY_CHANGES = 40


def churn(checkout: Checkout, path: str) -> float:
    """From 0 to 1."""
    return min(math.log1p(changes_by_path(checkout)[path]) / math.log1p(_MANY_CHANGES), 1)


def changes_by_path(checkout: Checkout) -> Counter[str]:
    # Only a hint, so it is enough to count again when HEAD's log has moved.
    moved = None if checkout.commit else signature_of([f"{checkout.tree.location.git_dir}/logs/HEAD"])
    return _count(checkout.git, checkout.commit or "HEAD", moved)


@lru_cache(maxsize=16)
def _count(git: Git, start: str, moved: object) -> Counter[str]:
    options = ("-z", "--format=format:", "--name-only", "--no-renames", "--no-merges", f"--max-count={_COMMITS}")
    try:
        commits = [
            each.strip("\0\n").split("\0") for each in os.fsdecode(git.run("log", *options, start, "--")).split("\0\0")
        ]
    except Refusal:
        return Counter()
    return Counter(path for paths in commits if len(paths) <= _MAX_FILES_A_COMMIT for path in paths)
