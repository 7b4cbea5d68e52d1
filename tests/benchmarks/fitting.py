"""Fits the ranking's weights to questions with known answers."""

from typing import NamedTuple

import numpy

from repos.index.view import view_of
from repos.queries.context.question import Question
from repos.queries.context.ranking import Ranking
from repos.queries.context.weights import WEIGHTS

# The rank of an answer that is not among the results. Ranks count from 0.
MISSED = 99
# The strength of L2 regularization towards weights of 1. A hundred questions are too few to determine them all.
_REGULARIZATION = 0.03
_STEPS = 600


class Sample(NamedTuple):
    """One question's shortlist."""

    repository: str
    # A row for each candidate, and a column for each signal.
    signals: numpy.ndarray
    priors: numpy.ndarray
    # The row of the right file, or None if it is not on the shortlist.
    answer: int | None


def sample_of(question, repository_name, checkout):
    candidates = Ranking(checkout, view_of(checkout), Question(question["question"]), float("inf")).candidates
    paths = [candidate.path for candidate in candidates]
    return Sample(
        repository=repository_name,
        signals=numpy.array([[candidate.signals[signal] for signal in WEIGHTS] for candidate in candidates]),
        priors=numpy.array([candidate.prior for candidate in candidates]),
        answer=paths.index(question["answer"]) if question["answer"] in paths else None,
    )


def fit(samples):
    """Returns the weights that make the answers most likely under a softmax over each shortlist, by gradient ascent."""
    usable = [sample for sample in samples if sample.answer is not None]
    weights = numpy.ones(len(WEIGHTS))
    for _ in range(_STEPS):
        gradient = -_REGULARIZATION * (weights - 1)
        for sample in usable:
            odds = numpy.exp(sample.signals @ weights + sample.priors)
            expected_signals = odds @ sample.signals / odds.sum()
            gradient += (sample.signals[sample.answer] - expected_signals) / len(usable)
        weights += gradient
    return weights


def cross_validated_ranks(samples):
    """Returns each answer's rank, under weights that were fitted to the other repositories only."""
    names = {sample.repository for sample in samples}
    weights_without = {name: fit([sample for sample in samples if sample.repository != name]) for name in names}
    return [_rank(sample, weights_without[sample.repository]) for sample in samples]


def _rank(sample, weights):
    if sample.answer is None:
        return MISSED
    scores = sample.signals @ weights + sample.priors
    return int((scores > scores[sample.answer]).sum())
