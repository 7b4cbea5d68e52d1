"""How often fast_context puts the file that a real fix changed among its first, at the commit before that fix."""

import json

from repos import registry
from repos.index.upkeep import update_index
from tests.support.agents import Agent
from tests.support.servers import cli


def indexed_questions(questions, clones):
    """Each with its repository, whose index holds that commit."""
    for line in questions.read_text().splitlines():
        question = json.loads(line)
        name = question["repo"].rpartition("/")[2]
        if registry.find_repository(name) is None:
            cli("repo", "add", clones / name)
        checkout = registry.open_checkout(registry.get_repository(name)).at(question["commit"])
        update_index(checkout, patience_s=600)
        yield question, name, checkout


def accuracy(ranks, first):
    return 100 * sum(rank < first for rank in ranks) / len(ranks)


def measure(report, folder, options):
    if not (options.questions and options.clones):
        report.leave_out("ranking", "give --questions and --clones")
        return
    agent, ranks = Agent(), []
    for question, name, _ in indexed_questions(options.questions, options.clones):
        space = agent.open(name, mode="review", base_ref=question["commit"], head_ref=question["commit"])
        files = space.fast_context(prompt=question["question"]).files
        ranks.append(files.index(question["answer"]) if question["answer"] in files else 99)
    report.bar("fast_context Acc@1", accuracy(ranks, 1), at_least=60, detail=f"[{len(ranks)} questions]")
    report.bar("fast_context Acc@5", accuracy(ranks, 5), at_least=83)
