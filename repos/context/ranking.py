"""Scores files by a weighted sum of general signals: first the cheap ones for all, then the rest for the best."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from heapq import nlargest
from typing import Any

import re2

from policies.patterns import re2_options
from repos.checkout import Checkout
from repos.context import clues
from repos.context.clues import Scores
from repos.context.corpus import Matches, corpus_of, path_terms, saturation
from repos.context.history import history_of
from repos.context.question import Question
from repos.context.roles import role_of
from repos.context.weights import ROLE_WEIGHTS, WEIGHTS
from repos.index.analysis import Structure
from repos.index.terms import terms_in
from repos.index.view import View

_EXAMINED = 30
_USUAL_PASSAGE_TERMS = 120
_USUAL_DEFINITIONS = 50
_TELLING_NAMES = 4
_MAX_DEFINERS = 12
_EVERYWHERE = 0.1


@dataclass
class Candidate:
    path: str
    signals: dict[str, float]
    prior: float
    structure: Structure | None = None
    # Scores by passage's number.
    passages: Mapping[int, float] = field(default_factory=dict)
    defines: list[str] = field(default_factory=list)

    @property
    def score(self) -> float:
        return self.prior + sum(WEIGHTS[name] * value for name, value in self.signals.items())

    def explained(self) -> dict[str, Any]:
        signals = {name: round(WEIGHTS[name] * value, 3) for name, value in self.signals.items()}
        return {"path": self.path, "score": round(self.score, 3), "signals": {**signals, "kind": self.prior}}


class Ranking:
    def __init__(self, checkout: Checkout, view: View, question: Question, deadline: float) -> None:
        self.question, self._checkout, self._view = question, checkout, view
        self.corpus = corpus_of(checkout, view)
        self._terms, self._title = (
            {
                term: weight * (_EVERYWHERE if term in self.corpus.everywhere else 1)
                for term, weight in terms.items()
                if term in question.terms
            }
            for terms in (question.terms, question.title_terms)
        )
        self.matches = Matches(checkout, self.corpus, question.terms, deadline)
        self._history = history_of(checkout)
        self.candidates = self._shortlist()
        self._examine()
        self.candidates.sort(key=lambda each: (-each.score, each.path))

    def route(self) -> dict[str, Any]:
        question, corpus = self.question, self.corpus
        return {
            "files from the index": len(corpus.lengths),
            "files read": len(corpus.unknown) - self.matches.unread,
            "files examined closely": len(self.candidates),
            "terms": list(question.terms),
            "names": list(question.names),
            "traceback": ["/".join(each.parts) for each in question.mentions if each.depth is not None],
            "asks for": sorted(question.asks_for),
        }

    def coverage(self, candidate: Candidate) -> float:
        """The share of the question's terms that the file or its path holds."""
        terms, in_path = self.question.terms, path_terms(candidate.path)
        held = (
            weight for term, weight in terms.items() if candidate.path in self.matches.counts[term] or term in in_path
        )
        return sum(held) / (sum(terms.values()) or 1)

    def _shortlist(self) -> list[Candidate]:
        question, corpus = self.question, self.corpus
        text = self.matches.scores(self._terms)
        named, framed = clues.named_files(corpus, question)
        relative: dict[str, Mapping[str, float]] = {
            "text": text,
            "title": self.matches.scores(self._title),
            "commits": {
                path: score for path, score in self._history.scores(self._terms).items() if path in self.matches.lengths
            },
        }
        absolute = {"named": named, "traceback": framed, "module": clues.named_modules(corpus, question)}
        absolute |= {
            "path words": clues.path_words(corpus, self._terms),
            "tests": clues.tested_by_matches(corpus, text.most_common(200)),
            "defines": self._indexed_definers(),
        }
        signals = {**{name: self._scaled(scores) for name, scores in relative.items()}, **absolute}
        totals: Scores = defaultdict(float)
        for name, scores in signals.items():
            for path, value in scores.items():
                totals[path] += WEIGHTS[name] * value
        readable = (path for path in totals if path in self.matches.lengths)
        best = nlargest(_EXAMINED, readable, key=lambda path: (totals[path] + self._prior(path), path))
        return [
            Candidate(path, {name: scores.get(path, 0) for name, scores in signals.items()}, self._prior(path))
            for path in best
        ]

    def _prior(self, path: str) -> float:
        role = role_of(path)
        return ROLE_WEIGHTS["asked for"] if role in self.question.asks_for else ROLE_WEIGHTS[role]

    def _scaled(self, scores: Mapping[str, float]) -> Scores:
        """Against the best file of a kind that is wanted, so that a changelog's score does not flatten the rest."""
        top = max((score for path, score in scores.items() if self._prior(path) >= 0), default=0)
        top = top or max(scores.values(), default=0) or 1
        return {path: min(score / top, 1.2) for path, score in scores.items()}

    def _indexed_definers(self) -> Scores:
        scores: Scores = defaultdict(float)
        for name, weight in self.question.names.items():
            paths = [
                path for path in self._view.defining(name) if path in self.matches.lengths and self._prior(path) >= 0
            ]
            for path in paths if len(paths) <= _MAX_DEFINERS else ():
                scores[path] += weight / len(paths)
        return self._scaled(scores)

    def _examine(self) -> None:
        for candidate in self.candidates:
            with suppress(OSError):
                candidate.structure = self._view.structure(self._checkout, candidate.path)
                candidate.passages = self._passage_scores(candidate.structure, self._terms)
        by_path = {each.path: each for each in self.candidates}
        defines, in_title = self._definitions()
        late = {
            "function": self._scaled(
                {path: max(each.passages.values(), default=0) for path, each in by_path.items() if each.passages}
            ),
            "defines": defines,
            "defines title": in_title,
            "message": self._holding(self.question.phrases, enough=3),
            "option": self._holding(self.question.options, enough=1),
            "function title": self._scaled(
                {path: self._best_for_title(each) for path, each in by_path.items() if each.passages}
            ),
            "churn": {path: self._history.churn(path) for path in by_path},
            "functions": self._scaled(
                {path: sum(nlargest(3, each.passages.values())) for path, each in by_path.items()}
            ),
            "names": self._scaled({path: self._names_score(each) for path, each in by_path.items()}),
        }
        for path, candidate in by_path.items():
            candidate.signals |= {name: scores.get(path, 0) for name, scores in late.items()}

    def _names_score(self, candidate: Candidate) -> float:
        """BM25, with the names that a file defines as its text."""
        if candidate.structure is None:
            return 0
        counts, damping = (
            candidate.structure.name_terms,
            saturation(len(candidate.structure.symbols), _USUAL_DEFINITIONS),
        )
        shared = counts.keys() & self._terms.keys()
        return sum(
            self._terms[term] * self.matches.rarity[term] * counts[term] / (counts[term] + damping)
            for term in sorted(shared)
        )

    def _best_for_title(self, candidate: Candidate) -> float:
        return (
            max(self._passage_scores(candidate.structure, self._title).values(), default=0)
            if candidate.structure
            else 0
        )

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
                if any_phrase.search(data := self._checkout.listed_bytes(each.path)):
                    text = self._checkout.document(each.path, data).text
                    held[each.path] = {phrase for phrase in phrases if phrase in text}
        holders = Counter(phrase for found in held.values() for phrase in found)
        return {path: min(sum(1 / holders[phrase] for phrase in found) / enough, 1) for path, found in held.items()}
