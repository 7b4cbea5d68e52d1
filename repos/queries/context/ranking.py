"""Scores files by a weighted sum of general signals: first the cheap ones for all, then the rest for the best."""

from collections import defaultdict
from collections.abc import Mapping
from heapq import nlargest
from typing import Any

from repos.checkout import Checkout
from repos.index.view import View
from repos.queries.context import clues
from repos.queries.context.candidates import Candidate, prior, scaled
from repos.queries.context.clues import Scores
from repos.queries.context.corpus import Matches, corpus_of, path_terms
from repos.queries.context.examination import Examination
from repos.queries.context.history import history_of
from repos.queries.context.question import Question
from repos.queries.context.weights import WEIGHTS

_EXAMINED = 30
_MAX_DEFINERS = 12
_EVERYWHERE = 0.1


class Ranking:
    def __init__(self, checkout: Checkout, view: View, question: Question, deadline: float) -> None:
        self.question, self._checkout, self._view = question, checkout, view
        self.corpus = corpus_of(checkout, view)
        self._terms, self._title = self._weighted(question.terms), self._weighted(question.title_terms)
        self.matches = Matches(checkout, self.corpus, question.terms, deadline)
        self.unread_files = self.matches.unread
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
            "commits": self._history.scores(self._terms, self.matches.lengths.keys()),
        }
        absolute = {"named": named, "traceback": framed, "module": clues.named_modules(corpus, question)}
        absolute |= {
            "path words": clues.path_words(corpus, self._terms),
            "tests": clues.tested_by_matches(corpus, text.most_common(200)),
            "defines": self._indexed_definers(),
        }
        signals = {**{name: scaled(self.question, scores) for name, scores in relative.items()}, **absolute}
        totals: Scores = defaultdict(float)
        for name, scores in signals.items():
            for path, value in scores.items():
                totals[path] += WEIGHTS[name] * value
        readable = (path for path in totals if path in self.matches.lengths)
        best = nlargest(_EXAMINED, readable, key=lambda path: (totals[path] + prior(self.question, path), path))
        return [
            Candidate(path, {name: scores.get(path, 0) for name, scores in signals.items()}, prior(self.question, path))
            for path in best
        ]

    def _indexed_definers(self) -> Scores:
        scores: Scores = defaultdict(float)
        for name, weight in self.question.names.items():
            paths = [
                path
                for path in self._view.files_defining(name)
                if path in self.matches.lengths and prior(self.question, path) >= 0
            ]
            for path in paths if len(paths) <= _MAX_DEFINERS else ():
                scores[path] += weight / len(paths)
        return scaled(self.question, scores)

    def _examine(self) -> None:
        examination = Examination(self._checkout, self.question, self.matches, self.candidates)
        signals = examination.signals(self._view, self._terms, self._title)
        for each in self.candidates:
            each.signals |= {name: scores.get(each.path, 0) for name, scores in signals.items()}
            each.signals["churn"] = self._history.churn(each.path)

    def _weighted(self, terms: Mapping[str, float]) -> dict[str, float]:
        worth = dict.fromkeys(self.corpus.everywhere, _EVERYWHERE)
        return {term: weight * worth.get(term, 1) for term, weight in terms.items() if term in self.question.terms}
