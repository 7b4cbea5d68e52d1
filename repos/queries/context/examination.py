"""Signals that need a file's text or definitions, so only the best few files get them."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from heapq import nlargest

import re2

from policies.rules.patterns import re2_options
from repos.checkout import Checkout
from repos.index.analysis import Structure
from repos.index.terms import terms_in
from repos.index.view import View
from repos.parsing.outline import CALLABLE
from repos.queries.context.candidates import Candidate, scaled
from repos.queries.context.clues import Scores
from repos.queries.context.corpus import Matches, saturation
from repos.queries.context.question import Question

_USUAL_PASSAGE_TERMS = 120
_USUAL_DEFINITIONS = 50
_TELLING_NAMES = 4
_ASKED_BY_NAME = 3


@dataclass(frozen=True)
class Examination:
    checkout: Checkout
    question: Question
    matches: Matches
    candidates: list[Candidate]

    def signals(self, view: View, terms: Mapping[str, float], title: Mapping[str, float]) -> dict[str, Scores]:
        """Also notes each candidate's structure, passages and definitions, for its excerpt."""
        relative: dict[str, Scores] = {"function": {}, "functions": {}, "function title": {}, "names": {}}
        for each in self.candidates:
            with suppress(OSError):
                structure = each.structure = view.structure(self.checkout, each.path)
                each.passages = self._passage_scores(structure, terms)
                relative["function"][each.path] = max(each.passages.values(), default=0)
                relative["functions"][each.path] = sum(nlargest(3, each.passages.values()))
                relative["function title"][each.path] = max(self._passage_scores(structure, title).values(), default=0)
                relative["names"][each.path] = self._names_score(structure, terms)
        defines, in_title = self._definitions()
        return {
            **{name: scaled(self.question, scores) for name, scores in relative.items()},
            "defines": defines,
            "defines title": in_title,
            "bodies": {each.path: float(_has_bodies(each.structure)) for each in self.candidates},
            "message": self._holding(self.question.phrases, enough=3),
            "option": self._holding(self.question.options, enough=1),
        }

    def _names_score(self, structure: Structure, weights: Mapping[str, float]) -> float:
        """BM25, with the names that a file defines as its text."""
        counts, damping = structure.name_terms, saturation(len(structure.symbols), _USUAL_DEFINITIONS)
        worth = {term: weight * self.matches.rarity[term] for term, weight in weights.items() if term in counts}
        return sum(value * counts[term] / (counts[term] + damping) for term, value in worth.items())

    def _passage_scores(self, structure: Structure, weights: Mapping[str, float]) -> dict[int, float]:
        scores: dict[int, float] = defaultdict(float)
        damping = [saturation(length, _USUAL_PASSAGE_TERMS) for _, _, length in structure.passages]
        for term, weight in weights.items():
            if (worth := weight * self.matches.rarity[term]) > 1:
                for number, count in structure.counts(term):
                    scores[number] += worth * count / (count + damping[number])
        return scores

    def _definitions(self) -> tuple[Scores, Scores]:
        """Names that a file defines count for more where few of the others do, and where they are rare words."""
        names, question = self.question.names, self.question
        for each in self.candidates:
            each.defines = [name for name in names if each.structure and f'["{name}",' in each.structure.symbols_json]
        definers = Counter(name for each in self.candidates if each.prior >= 0 for name in each.defines)
        anywhere: Scores = {}
        in_title: Scores = {}
        for each in self.candidates:
            worth = {name: names[name] * self._rarity_of(name) / max(definers[name], 1) for name in each.defines}
            each.defines.sort(key=lambda name: -worth[name])
            if worth:
                anywhere[each.path] = math.tanh(math.sqrt(sum(worth.values())) / _TELLING_NAMES)
                in_title[each.path] = min(sum(value for name, value in worth.items() if name in question.title) / 4, 1)
            if question.text in each.defines:
                in_title[each.path] += _ASKED_BY_NAME
        return anywhere, in_title

    def _rarity_of(self, name: str) -> float:
        whole = list(terms_in(name))[-1:]
        return self.matches.rarity.get(whole[0], 2) if whole else 0.1

    def _holding(self, phrases: list[str], *, enough: int) -> Scores:
        if not phrases:
            return {}
        any_phrase = re2.compile("|".join(sorted(phrases)).encode(), re2_options(never_capture=True))
        held: dict[str, set[str]] = {}
        for each in self.candidates:
            with suppress(OSError):
                # Found in the raw bytes, and confirmed in the masked text.
                if any_phrase.search(data := self.checkout.read_listed_bytes(each.path)):
                    text = self.checkout.document(each.path, data).text
                    held[each.path] = {phrase for phrase in phrases if phrase in text}
        holders = Counter(phrase for found in held.values() for phrase in found)
        return {path: min(sum(1 / holders[phrase] for phrase in found) / enough, 1) for path, found in held.items()}


def _has_bodies(structure: Structure | None) -> bool:
    """Behaviour lies in functions, and not in the headers, constants and re-exports that name them."""
    return structure is not None and any(each.kind in CALLABLE and each.last > each.first for each in structure.symbols)
