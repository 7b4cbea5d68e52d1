"""Signals that need no file to be read: names, paths and tests. Each gives scores by path."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from repos.parsing.file_roles import role_of, stem_of, subject_of_test
from repos.queries.context.corpus import Corpus, path_terms, rarity
from repos.queries.context.mentions import Mention
from repos.queries.context.question import Question

Scores = dict[str, float]

_TESTS_HEARD = 5
_NOTHING_ELSE_SAID = 8
_TELLING_PATH = 6


def path_words(corpus: Corpus, weights: Mapping[str, float]) -> Scores:
    scores: Scores = defaultdict(float)
    for term, weight in weights.items():
        holders = corpus.by_path_term.get(term, ())
        for path in holders:
            scores[path] += weight * rarity(len(holders), corpus.size) / (3 + len(path_terms(path)))
    return {path: math.tanh(score / _TELLING_PATH) for path, score in scores.items()}


def files_meant(corpus: Corpus, mention: Mention) -> list[str]:
    """Those whose path ends most like the mention."""
    shared = {
        path: _shared_ending(path.lower().split("/"), mention.parts)
        for path in corpus.by_stem.get(stem_of("/".join(mention.parts)), ())
    }
    longest = max(shared.values(), default=0)
    # A long path that shares only its file name is some other project's file.
    enough = len(mention.parts) if mention.whole else min(len(mention.parts), 2)
    paths = [path for path, count in shared.items() if count == longest and count >= min(enough, path.count("/") + 1)]
    from_the_root = [path for path in paths if path.count("/") + 1 == len(mention.parts)]
    return from_the_root or [path for path in paths if role_of(path) == "source"] or paths


def named_files(corpus: Corpus, question: Question) -> tuple[Scores, Scores]:
    """Files that the text names, and files in its traceback, the innermost of ours highest."""
    named: Scores = {}
    framed: Scores = {}
    # With little else to go by, a path must outweigh its kind, and chance matches on words such as "error".
    strength, fading = (_NOTHING_ELSE_SAID, 1) if question.is_short or question.is_bare_traceback else (1, 0.5)
    for mention in question.mentions:
        paths, depth = files_meant(corpus, mention), len(framed)
        for path in paths:
            if mention.depth is None:
                named[path] = max(named.get(path, 0), (strength if question.is_short else 1) / len(paths))
            else:
                framed.setdefault(path, strength / len(paths) / (1 + depth) ** fading)
    return named, framed


def named_modules(corpus: Corpus, question: Question) -> Scores:
    scores: Scores = {}
    for parts in question.dotted:
        for end in range(2, len(parts) + 1):
            for path in corpus.by_stem.get(parts[end - 1], ()):
                module = [part for part in path.lower().rpartition(".")[0].split("/") if part != "__init__"]
                if _shared_ending(module, parts[:end]) >= 2:
                    scores[path] = max(scores.get(path, 0), 0.4 if path.endswith("__init__.py") else 1)
    return scores


def tested_by_matches(corpus: Corpus, best_first: Iterable[tuple[str, float]]) -> Scores:
    """A test that reads like the question points at the file that it is named after."""
    scores: Scores = {}
    tests = [(path, score) for path, score in best_first if role_of(path) == "test"][:_TESTS_HEARD]
    for rank, (test, _) in enumerate(tests):
        subject, words = subject_of_test(test), set(path_terms(test))
        paths = [*corpus.by_stem.get(subject, ()), *corpus.by_stem.get(f"_{subject}", ())]
        paths = paths or [path for word in subject.split("_") for path in corpus.by_stem.get(word, ())]
        likeness = {path: len(words.intersection(path_terms(path))) for path in paths if role_of(path) == "source"}
        for path in (path for path, shared in likeness.items() if shared == max(likeness.values())):
            scores[path] = max(scores.get(path, 0), 1 / (1 + rank))
    return scores


def _shared_ending(one: list[str], other: tuple[str, ...]) -> int:
    pairs = zip(reversed(one), reversed(other), strict=False)
    return next((count for count, (a, b) in enumerate(pairs) if a != b), min(len(one), len(other)))
