"""Everything that the index keeps about one content. All of it comes from masked text."""

import json
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from operator import add
from typing import Self

from repos.checkout.document import Document
from repos.index.terms import count_terms, terms_in, words
from repos.parsing.languages import language_of
from repos.parsing.outline import CALLABLE, Symbol, outline

# A file above this is searched, but not ranked: it is data or generated.
MAX_RANKED_BYTES = 512 * 1024
_PASSAGE_LINES = 60
# Counts are rounded down to these steps, which hardly moves a score and makes the index much smaller.
_STEPS = (1, 2, 3, 4, 6, 9, 14, 24, 48, 120)
_MOST = _STEPS[-1]
_ROUNDED = [0, *(max(step for step in _STEPS if step <= count) for count in range(1, _STEPS[-1] + 1))]
_ENDINGS = {count: f"_{step}" for count, step in enumerate(_ROUNDED)}


class Vocabulary:
    def __init__(self, document: Document) -> None:
        text = document.searchable
        # Where case is ignored, these two match s and k.
        text = text if text.isascii() else text.replace("\u017f", "s").replace("\u212a", "k")
        self.words = Counter(words(text.encode()))
        self.ranked = len(document.data) <= MAX_RANKED_BYTES
        self._counts = count_terms(self.words) if self.ranked else {}

    def counts_of(self, terms: Iterable[str]) -> dict[str, int]:
        """Rounded, as the index has them."""
        return {term: _ROUNDED[min(self._counts[term], _MOST)] for term in terms if term in self._counts}

    def tokens(self) -> str:
        """A row of the index's `terms` table. With maps, because a large build feels each loop in Python."""
        endings = map(_ENDINGS.get, self._counts.values(), repeat(_ENDINGS[_MOST]))
        plain = b" ".join([word for word in self.words if word.isalpha()]).decode()
        return f"{' '.join(map(add, self._counts, endings))} {plain}"

    @property
    def length(self) -> int:
        return self.words.total() if self.ranked else 0


@dataclass(frozen=True)
class Structure:
    """A file's definitions, and its passages: each function, and runs of the lines between them."""

    symbols_json: str
    # Each is its first line, last line and count of terms.
    passages: list[list[int]]
    # A line for each term: the term, then pairs of a passage's number and a count.
    postings: str

    @classmethod
    def of(cls, document: Document) -> Self:
        symbols = outline(language_of(document.path), document.text)
        passages, postings = [], dict[str, list[str]]()
        ranges = _passages(symbols, len(document.lines)) if len(document.data) <= MAX_RANKED_BYTES else []
        for number, (first, last) in enumerate(ranges):
            counts = terms_in("\n".join(document.lines[first - 1 : last]))
            passages.append([first, last, sum(counts.values())])
            for term, count in counts.items():
                postings.setdefault(term, []).append(f"{number} {count}")
        rows = "".join(f"\n{term} {' '.join(pairs)}" for term, pairs in postings.items())
        return cls(json.dumps(symbols, separators=(",", ":")), passages, rows + "\n")

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        symbols, passages, postings = zlib.decompress(data).decode().split("\0")
        return cls(symbols, json.loads(passages), postings)

    def pack(self) -> bytes:
        parts = (self.symbols_json, json.dumps(self.passages, separators=(",", ":")), self.postings)
        return zlib.compress("\0".join(parts).encode(), 3)

    @cached_property
    def symbols(self) -> list[Symbol]:
        return [Symbol(*fields) for fields in json.loads(self.symbols_json)]

    @cached_property
    def name_terms(self) -> dict[str, int]:
        return terms_in(" ".join(symbol.name for symbol in self.symbols))

    def counts(self, term: str) -> list[tuple[int, int]]:
        """How often the term is in each passage that has it."""
        if (start := self.postings.find(f"\n{term} ")) == -1:
            return []
        numbers = iter(map(int, self.postings[start + len(term) + 2 : self.postings.index("\n", start + 1)].split()))
        return list(zip(numbers, numbers, strict=True))


def _passages(symbols: list[Symbol], total: int) -> list[tuple[int, int]]:
    ranges, line = [], 1
    functions = [(symbol.first, symbol.last) for symbol in symbols if symbol.kind in CALLABLE]
    for first, last in (*functions, (total + 1, total)):
        # A long function that holds others, such as a module's wrapper, gives way to those.
        wraps = last - first > 4 * _PASSAGE_LINES and sum(first < inner <= last for inner, _ in functions) > 3
        if first >= line and not wraps:
            ranges += [(start, min(start + _PASSAGE_LINES, first) - 1) for start in range(line, first, _PASSAGE_LINES)]
            ranges += [(first, last)] * (first <= last)
            line = last + 1
    return ranges
