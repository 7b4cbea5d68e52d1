"""What past commits say about each file. Fixes tend to land where the work is, and where its words were used."""

import math
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Set
from functools import lru_cache
from itertools import chain

from policies.refusal import Refusal
from policies.rules.masking import mask
from repos.checkout import Checkout
from repos.git.program import Git
from repos.index.terms import terms_in
from repos.queries.context.corpus import rarity, saturation
from repos.system.signature import signature_of

_COMMITS = 4000
_RECENT_COMMITS = 600
# A commit that touches more is a rename or a reformatting.
_MAX_FILES_A_COMMIT = 16
_MANY_CHANGES = 40
# Only a hint, so a long history need not be read again after each commit.
_KEPT_S = 900


class History:
    def __init__(self, log: str) -> None:
        self._changes, self._recent = Counter[str](), Counter[str]()
        self._commits: dict[str, list[tuple[str, ...]]] = defaultdict(list)
        self.length = 0
        for entry in log.split("\0\0"):
            subject, _, names = entry.strip("\0").partition("\n")
            if len(paths := tuple(map(sys.intern, names.split("\0")))) <= _MAX_FILES_A_COMMIT:
                self.length += 1
                self._changes.update(paths)
                self._recent.update(paths if self.length <= _RECENT_COMMITS else ())
                for term in terms_in(mask(subject[:200])):
                    self._commits[term].append(paths)

    def churn(self, path: str) -> float:
        """From 0 to 1."""
        return min(math.log1p(self._recent[path]) / math.log1p(_MANY_CHANGES), 1)

    def scores(self, weights: Mapping[str, float], visible: Set[str]) -> dict[str, float]:
        """BM25, with the subjects of a file's commits as its text. A commit of hidden files plays no part."""
        scores: dict[str, float] = defaultdict(float)
        for term, weight in weights.items():
            commits = [paths for paths in self._commits.get(term, ()) if not visible.isdisjoint(paths)]
            worth = weight * rarity(len(commits), self.length)
            for path, count in Counter(chain.from_iterable(commits)).items():
                scores[path] += worth * count / (count + saturation(self._changes[path], _MANY_CHANGES))
        return {path: score for path, score in scores.items() if path in visible}


def history_of(checkout: Checkout) -> History:
    kept = _slot(checkout.git, checkout.commit)
    moved = None if checkout.commit else signature_of([f"{checkout.tree.location.git_dir}/logs/HEAD"])
    for history, read_at, when_read in kept:
        if moved == when_read or (history.length > _RECENT_COMMITS and time.monotonic() - read_at < _KEPT_S):
            return history
    history = History(_log(checkout.git, checkout.commit or "HEAD"))
    kept[:] = [(history, time.monotonic(), moved)]
    return history


@lru_cache(maxsize=16)
def _slot(git: Git, commit: str) -> list[tuple[History, float, object]]:
    return []


def _log(git: Git, start: str) -> str:
    options = ("-z", "--format=format:%s", "--name-only", "--no-renames", "--no-merges", f"--max-count={_COMMITS}")
    try:
        return os.fsdecode(git.run("log", *options, start, "--"))
    except Refusal:
        return ""
