"""A shortlisted file with its signals, and the prior and normalization that make scores comparable."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from repos.index.analysis import Structure
from repos.parsing.file_roles import role_of
from repos.queries.context.question import Question
from repos.queries.context.weights import ROLE_WEIGHTS, WEIGHTS

# One signal's value for each path. A missing path has the value 0.
Scores = dict[str, float]

_MAX_NORMALIZED_SCORE = 1.2


@dataclass
class Candidate:
    """A file that may answer the question, with the ranking signals that make up its score."""

    path: str
    # The unweighted value of each signal, by its name in WEIGHTS.
    signals: dict[str, float]
    prior: float
    # Reranking fills in the rest, and the excerpt uses it. The structure stays None if the file can't be read.
    structure: Structure | None = None
    # The BM25 score of each matching passage, by the passage's number.
    passage_scores: Mapping[int, float] = field(default_factory=dict)
    # The question's identifiers that the file defines, most significant first.
    defined_names: list[str] = field(default_factory=list)

    @property
    def score(self) -> float:
        return self.prior + sum(WEIGHTS[name] * value for name, value in self.signals.items())

    def explained(self) -> dict[str, Any]:
        """Returns the score and each signal's weighted part in it. The prior is listed as "kind"."""
        signals = {name: round(WEIGHTS[name] * value, 3) for name, value in self.signals.items()}
        return {"path": self.path, "score": round(self.score, 3), "signals": {**signals, "kind": self.prior}}


def prior(question: Question, path: str) -> float:
    """Returns what a file's role adds to its score. It is negative for a role that the question is not about."""
    role = role_of(path)
    return ROLE_WEIGHTS["asked for"] if role in question.requested_roles else ROLE_WEIGHTS[role]


def normalize(question: Question, scores: Mapping[str, float]) -> Scores:
    """Scales scores so that the best file without a negative prior gets 1.

    Scaling by the best of all files would let a changelog, which matches everything, push the rest towards 0.
    """
    top = max((score for path, score in scores.items() if prior(question, path) >= 0), default=0)
    if not top:
        top = max(scores.values(), default=0) or 1
    return {path: min(score / top, _MAX_NORMALIZED_SCORE) for path, score in scores.items()}
