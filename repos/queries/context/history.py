"""The ranking signals that come from the commit history.

A fix tends to be in a file that has changed lately, and whose earlier commits were described in the same words.
"""

import math
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from policies.refusal import Refusal
from policies.rules.masking import mask
from repos.checkout import Checkout
from repos.git.program import Git
from repos.index.terms import terms_in
from repos.queries.context import bm25
from repos.system.signature import combined_signature

_MAX_COMMITS = 4000
_RECENT_COMMITS = 600
# A commit that changes more files is a rename or a reformatting, and is ignored.
_MAX_FILES_PER_COMMIT = 16
_MAX_SUBJECT_CHARS = 200
# This many recent changes give the highest churn. It also stands in for BM25's average document length.
_MANY_CHANGES = 40
# A few new commits hardly change a long history's signals, so it is reused for this long after HEAD moves.
_LONG_HISTORY_TTL_S = 900


class History:
    """Scores files from a Git log, by how often they changed lately and by the words in their commits' subjects.

    The log must start with the newest commit.
    """

    def __init__(self, log: str) -> None:
        self.commit_count = 0
        self._change_counts: Counter[str] = Counter()
        self._recent_change_counts: Counter[str] = Counter()
        # For each term, the commits whose subject contains it. A commit is the tuple of the paths that it changed.
        self._commits_by_term: dict[str, list[tuple[str, ...]]] = defaultdict(list)
        for entry in log.split("\0\0"):
            subject, _, names = entry.strip("\0").partition("\n")
            paths = tuple(map(sys.intern, names.split("\0")))
            if len(paths) <= _MAX_FILES_PER_COMMIT:
                self._add_commit(subject, paths)

    def churn(self, path: str) -> float:
        """Returns how often the file has changed recently, on a logarithmic scale from 0 to 1."""
        return min(math.log1p(self._recent_change_counts[path]) / math.log1p(_MANY_CHANGES), 1)

    def bm25_scores(self, weights: Mapping[str, float], visible: Set[str]) -> dict[str, float]:
        """Returns BM25 scores, where a file's document is the subjects of the commits that changed it.

        The subject of a commit that changed only hidden files plays no part.
        """
        scores: dict[str, float] = defaultdict(float)
        for term, weight in weights.items():
            commits = [paths for paths in self._commits_by_term.get(term, ()) if not visible.isdisjoint(paths)]
            term_weight = weight * bm25.idf(len(commits), self.commit_count)
            for path, count in Counter(chain.from_iterable(commits)).items():
                norm = bm25.length_norm(self._change_counts[path], _MANY_CHANGES)
                scores[path] += term_weight * count / (count + norm)
        return {path: score for path, score in scores.items() if path in visible}

    def _add_commit(self, subject: str, paths: tuple[str, ...]) -> None:
        self.commit_count += 1
        self._change_counts.update(paths)
        if self.commit_count <= _RECENT_COMMITS:
            self._recent_change_counts.update(paths)
        for term in terms_in(mask(subject[:_MAX_SUBJECT_CHARS])):
            self._commits_by_term[term].append(paths)


@dataclass(frozen=True)
class _LoadedHistory:
    history: History
    loaded_at: float
    # The reflog's signature, which changes whenever HEAD moves. None for the history of a fixed commit.
    reflog_signature: object

    def is_usable(self, reflog_signature: object) -> bool:
        if reflog_signature == self.reflog_signature:
            return True
        is_long = self.history.commit_count > _RECENT_COMMITS
        return is_long and time.monotonic() - self.loaded_at < _LONG_HISTORY_TTL_S


@dataclass
class _HistoryCache:
    loaded: _LoadedHistory | None = None


def history_of(checkout: Checkout) -> History:
    """Returns the checkout's history, from a cache where possible. It is empty if Git can't give the log."""
    if checkout.draft:
        return history_of(checkout.source)
    cache = _history_cache(checkout.git, checkout.commit)
    reflog_signature = None if checkout.commit else combined_signature([f"{checkout.tree.location.git_dir}/logs/HEAD"])
    if cache.loaded is None or not cache.loaded.is_usable(reflog_signature):
        history = History(_read_log(checkout.git, checkout.commit or "HEAD"))
        cache.loaded = _LoadedHistory(history, time.monotonic(), reflog_signature)
    return cache.loaded.history


@lru_cache(maxsize=16)
def _history_cache(git: Git, commit: str) -> _HistoryCache:
    """Returns a checkout's cache entry. Only recently used checkouts keep theirs."""
    return _HistoryCache()


def _read_log(git: Git, start: str) -> str:
    options = ("-z", "--format=format:%s", "--name-only", "--no-renames", "--no-merges", f"--max-count={_MAX_COMMITS}")
    try:
        return os.fsdecode(git.run("log", *options, start, "--"))
    except Refusal:
        return ""
