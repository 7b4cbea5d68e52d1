"""How often fast_context puts the file that a real fix changed among its first, at the commit before that fix."""

import json

from policies.audit import CLI
from repos.checkout import registry
from repos.index.upkeep import update_index
from repos.queries.context.weights import WEIGHTS
from tests.benchmarks.fitting import MISSED, fit, left_out_ranks, sample_of
from tests.support.agents import Agent


def indexed(question, clone):
    """The repository's name and its checkout at the question's commit, which the index now holds."""
    repository = registry.ensure_registered(path=str(clone), actor=CLI)
    checkout = registry.open_checkout(repository).at(question["commit"])
    update_index(checkout, patience_s=600)
    return repository.name, checkout


def accuracy(ranks, first):
    return 100 * sum(rank < first for rank in ranks) / len(ranks)


def measure(report, folder, options):
    if not (options.questions and options.clones):
        report.leave_out("ranking", "give --questions and --clones")
        return
    ranks, samples = [], []
    for question in map(json.loads, options.questions.read_text().splitlines()):
        name, checkout = indexed(question, options.clones / question["repo"].rpartition("/")[2])
        ranks.append(rank_by_the_tool(question, name))
        samples.append(sample_of(question, name, checkout))
    for label, places in (("as shipped", ranks), ("fitted without its repository", left_out_ranks(samples))):
        report.bar(f"fast_context Acc@1, {label}", accuracy(places, 1), at_least=60, detail=f"[{len(ranks)} questions]")
        report.bar(f"fast_context Acc@5, {label}", accuracy(places, 5), at_least=83)
    report.figure("weights fitted on all", dict(zip(WEIGHTS, fit(samples).round(1).tolist(), strict=True)))


def rank_by_the_tool(question, name):
    space = Agent().open(name, mode="review", base_ref=question["commit"], head_ref=question["commit"])
    files = space.fast_context(prompt=question["question"]).files
    return files.index(question["answer"]) if question["answer"] in files else MISSED
