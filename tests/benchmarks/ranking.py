"""Measures how often fast_context ranks the file that a real fix changed near the top, at the commit before the fix."""

import json

from policies.audit import CLI
from repos.checkout import registry
from repos.index.updating import update_index
from repos.queries.context.weights import WEIGHTS
from tests.benchmarks.fitting import MISSED, cross_validated_ranks, fit, sample_of
from tests.support.agents import Agent


def index_commit(question, clone):
    """Registers the clone and indexes the question's commit. Returns the repository's name and that checkout."""
    repository = registry.ensure_registered(path=str(clone), actor=CLI)
    checkout = registry.open_checkout(repository).at(question["commit"])
    update_index(checkout, timeout_s=600)
    return repository.name, checkout


def accuracy(ranks, k):
    """Returns Acc@k: the percentage of answers that are among the first k results."""
    hits = [rank for rank in ranks if rank < k]
    return 100 * len(hits) / len(ranks)


def measure(report, folder, options):
    if not (options.questions and options.clones):
        report.leave_out("ranking", "give --questions and --clones")
        return
    ranks = []
    samples = []
    for question in map(json.loads, options.questions.read_text().splitlines()):
        name, checkout = index_commit(question, options.clones / question["repo"].rpartition("/")[2])
        ranks.append(rank_of_answer(question, name))
        samples.append(sample_of(question, name, checkout))
    variants = {"as shipped": ranks, "fitted without its repository": cross_validated_ranks(samples)}
    for label, variant_ranks in variants.items():
        report.bar(
            f"fast_context Acc@1, {label}", accuracy(variant_ranks, 1), at_least=60, detail=f"[{len(ranks)} questions]"
        )
        report.bar(f"fast_context Acc@5, {label}", accuracy(variant_ranks, 5), at_least=83)
    report.figure("weights fitted on all", dict(zip(WEIGHTS, fit(samples).round(1).tolist(), strict=True)))


def rank_of_answer(question, name):
    """Returns the answer's position in the result of fast_context, counting from 0, or MISSED."""
    space = Agent().open(name, mode="review", base_ref=question["commit"], head_ref=question["commit"])
    files = space.fast_context(prompt=question["question"]).files
    return files.index(question["answer"]) if question["answer"] in files else MISSED
