"""Fits the ranking's weights, and reports the accuracy on each repository with that repository left out of the fit.

    python -m tests.benchmarks.fit_ranking QUESTIONS CLONES

It keeps its indexes in REPOMCP_HOME, so name a scratch folder there.
"""

import os
import sys
from pathlib import Path

import django
import numpy

# Pulls every weight towards 1, because a hundred questions can't settle a dozen weights alone.
_PULL = 0.03


def fit(samples):
    """Maximum likelihood of the answer, under a softmax over each question's candidates."""
    usable = [sample for sample in samples if sample[2] is not None]
    weights = numpy.ones(usable[0][0].shape[1])
    for _ in range(600):
        slope = -_PULL * (weights - 1)
        for signals, priors, answer in usable:
            odds = numpy.exp(signals @ weights + priors)
            slope += (signals[answer] - odds @ signals / odds.sum()) / len(usable)
        weights += slope
    return weights


def rank(sample, weights):
    signals, priors, answer = sample
    scores = signals @ weights + priors
    return 99 if answer is None else int((scores > scores[answer]).sum())


def main(questions, clones):
    from repomcp_site.database import prepare_database
    from repos.context.question import Question
    from repos.context.ranking import Ranking
    from repos.context.weights import WEIGHTS
    from repos.index.view import view_of
    from tests.benchmarks.ranking import accuracy, indexed_questions

    prepare_database()
    samples = {}
    for question, name, checkout in indexed_questions(questions, clones):
        found = Ranking(checkout, view_of(checkout), Question(question["question"]), float("inf")).candidates
        answer = next((number for number, each in enumerate(found) if each.path == question["answer"]), None)
        signals = numpy.array([[each.signals[signal] for signal in WEIGHTS] for each in found])
        samples.setdefault(name, []).append((signals, numpy.array([each.prior for each in found]), answer))
    every, held_out = [sample for group in samples.values() for sample in group], []
    for name, group in samples.items():
        weights = fit([sample for other, rest in samples.items() if other != name for sample in rest])
        held_out += (ranks := [rank(sample, weights) for sample in group])
        print(
            f"{name}, left out: {len(ranks)} questions, Acc@1 {accuracy(ranks, 1):.1f}, Acc@5 {accuracy(ranks, 5):.1f}"
        )
    shipped = [rank(sample, numpy.array(list(WEIGHTS.values()))) for sample in every]
    for label, ranks in (("Each left out in turn", held_out), ("With the weights in the code", shipped)):
        print(f"{label}: " + ", ".join(f"Acc@{first} {accuracy(ranks, first):.1f}" for first in (1, 3, 5, 30)))
    print("Fitted on all:", dict(zip(WEIGHTS, fit(every).round(1).tolist(), strict=True)))


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "repomcp_site.settings"
    django.setup()
    main(Path(sys.argv[1]), Path(sys.argv[2]))
