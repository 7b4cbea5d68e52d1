"""The files that a workspace can see, as ranking needs them. Hidden files play no part, not even in the counts."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

from policies.refusal import Refusal
from repos.checkout import Checkout
from repos.checkout.document import Document
from repos.index.analysis import MAX_RANKED_BYTES, Vocabulary
from repos.index.terms import terms_in
from repos.index.view import View
from repos.parsing.file_roles import role_of, stem_of

_FEW_FILES = 20
_SATURATION = 1.4
_LENGTH_EFFECT = 0.6


class Corpus:
    def __init__(self, checkout: Checkout, view: View) -> None:
        self.view = view
        self.lengths: dict[str, int] = {}
        self.unknown = list(checkout.visible(view.unknown))
        self._paths: dict[int, list[str]] = defaultdict(list)
        self.by_stem: dict[str, list[str]] = defaultdict(list)
        self.by_path_term: dict[str, list[str]] = defaultdict(list)
        for path in checkout.paths():
            if (content := view.content_of(path)) is not None and view.reader.lengths[content]:
                self.lengths[path] = view.reader.lengths[content]
                self._paths[content].append(path)
            self.by_stem[stem_of(path)].append(path)
            for term in path_terms(path):
                self.by_path_term[term].append(path)
        self.size = sum(map(len, self.by_stem.values()))
        sources = [path for path in self.lengths if role_of(path) == "source"]
        in_paths = Counter(term for path in sources for term in path_terms(path))
        # Such as the project's own name, which every report uses.
        self.everywhere = {term for term, count in in_paths.items() if count > max(len(sources) / 2, _FEW_FILES)}

    def holders(self, term: str) -> dict[str, int]:
        paths = self._paths
        return {
            path: count
            for count, contents in self.view.postings(term)
            for c in contents
            if c in paths
            for path in paths[c]
        }


class Matches:
    """How often each of a question's terms is in each file. Files that the index lacks are read."""

    def __init__(self, checkout: Checkout, corpus: Corpus, terms: Iterable[str], deadline: float) -> None:
        self.counts = {term: corpus.holders(term) for term in terms}
        self.lengths = dict(corpus.lengths)
        self.unread = 0
        for number, path in enumerate(corpus.unknown):
            if time.monotonic() > deadline:
                self.unread += len(corpus.unknown) - number
                break
            self._read(checkout, path)
        self.rarity = {term: rarity(len(found), len(self.lengths)) for term, found in self.counts.items()}

    def scores(self, weights: dict[str, float]) -> Counter[str]:
        """BM25."""
        average = sum(self.lengths.values()) / max(len(self.lengths), 1)
        damping = {path: saturation(length, average) for path, length in self.lengths.items()}
        scores = dict.fromkeys(damping, 0.0)
        for term, weight in weights.items():
            worth = weight * self.rarity.get(term, 0)
            for path, count in self.counts.get(term, {}).items():
                scores[path] += worth * count / (count + damping[path])
        return Counter({path: score for path, score in scores.items() if score})

    def _read(self, checkout: Checkout, path: str) -> None:
        try:
            data = checkout.read_listed_bytes(path)
        except OSError:
            return
        except Refusal:
            # A partial clone lacks it. The other files still give an answer.
            self.unread += 1
            return
        if len(data) <= MAX_RANKED_BYTES and (vocabulary := Vocabulary(Document(path, data, masked=True))).length:
            self.lengths[path] = vocabulary.length
            for term, count in vocabulary.counts_of(self.counts).items():
                self.counts[term][path] = count


def corpus_of(checkout: Checkout, view: View) -> Corpus:
    key = ("corpus", checkout.scope)
    # What a commit shows also depends on what the working tree ignores now.
    if checkout.commit or key not in view.derived:
        view.derived[key] = Corpus(checkout, view)
    corpus: Corpus = view.derived[key]
    return corpus


def rarity(holders: int, total: int) -> float:
    return math.log(1 + (total - holders + 0.5) / (holders + 0.5))


def saturation(length: int, average: float) -> float:
    return _SATURATION * (1 - _LENGTH_EFFECT + _LENGTH_EFFECT * length / max(average, 1))


@lru_cache(maxsize=1 << 17)
def path_terms(path: str) -> tuple[str, ...]:
    return tuple(terms_in(path.rpartition(".")[0] or path))
