"""A file that may answer a question, and how scores are made comparable."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from repos.index.analysis import Structure
from repos.parsing.file_roles import role_of
from repos.queries.context.clues import Scores
from repos.queries.context.question import Question
from repos.queries.context.weights import ROLE_WEIGHTS, WEIGHTS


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


def prior(question: Question, path: str) -> float:
    role = role_of(path)
    return ROLE_WEIGHTS["asked for"] if role in question.asks_for else ROLE_WEIGHTS[role]


def scaled(question: Question, scores: Mapping[str, float]) -> Scores:
    """Against the best file of a kind that is wanted, so that a changelog's score does not flatten the rest."""
    top = max((score for path, score in scores.items() if prior(question, path) >= 0), default=0)
    top = top or max(scores.values(), default=0) or 1
    return {path: min(score / top, 1.2) for path, score in scores.items()}
