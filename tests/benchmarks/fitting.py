"""Fits the ranking's weights to questions with known answers."""

from typing import NamedTuple

import numpy

from repos.index.view import view_of
from repos.queries.context.question import Question
from repos.queries.context.ranking import Ranking
from repos.queries.context.weights import WEIGHTS

MISSED = 99
# Pulls every weight towards 1, because a hundred questions can't settle a dozen weights alone.
_PULL = 0.03


class Sample(NamedTuple):
    repository: str
    signals: numpy.ndarray
    priors: numpy.ndarray
    answer: int | None


def sample_of(question, name, checkout):
    found = Ranking(checkout, view_of(checkout), Question(question["question"]), float("inf")).candidates
    answer = next((number for number, each in enumerate(found) if each.path == question["answer"]), None)
    signals = numpy.array([[each.signals[signal] for signal in WEIGHTS] for each in found])
    return Sample(name, signals, numpy.array([each.prior for each in found]), answer)


def fit(samples):
    """Maximum likelihood of the answer, under a softmax over each question's candidates."""
    usable = [sample for sample in samples if sample.answer is not None]
    weights = numpy.ones(len(WEIGHTS))
    for _ in range(600):
        slope = -_PULL * (weights - 1)
        for _, signals, priors, answer in usable:
            odds = numpy.exp(signals @ weights + priors)
            slope += (signals[answer] - odds @ signals / odds.sum()) / len(usable)
        weights += slope
    return weights


def left_out_ranks(samples):
    """Each answer's place, under weights that were fitted without its repository."""
    names = {sample.repository for sample in samples}
    fitted = {name: fit([sample for sample in samples if sample.repository != name]) for name in names}
    return [_rank(sample, fitted[sample.repository]) for sample in samples]


def _rank(sample, weights):
    if sample.answer is None:
        return MISSED
    scores = sample.signals @ weights + sample.priors
    return int((scores > scores[sample.answer]).sum())
