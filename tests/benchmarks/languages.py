"""Measures ranking on any projects, with questions made from their history. No weight is fitted to these.

A question is the message of a commit that changed one source file. All are asked at one commit that came before them,
so neither the index nor the history contains an answer.
"""

import re
import subprocess

from repos.parsing.file_roles import role_of
from tests.benchmarks.ranking import accuracy, index_commit, rank_of_answer

_QUESTIONS = 60
_MIN_WORDS = 30
_MAX_COMMITS = 3000
_COMMIT_STEP = 100
_TRAILER = re.compile(r"(?im)^([\w-]+-by|change-id|(fix|close|resolve|ref)[sd]?:? *(#|http)).*$")
# A prefix such as "parser: " or "fix(parser): " gives the answer away, which a bug report would not.
_AREA_PREFIX = re.compile(r"^[\w/.(), -]{1,30}!?: ")


def measure(report, folder, options):
    if not options.projects:
        report.leave_out("languages", "give --projects")
        return
    all_ranks = []
    for clone in options.projects:
        ranks = []
        for question in recent_questions(clone):
            name, _ = index_commit(question, clone)
            ranks.append(rank_of_answer(question, name))
        report.figure(clone.name, _summary(ranks))
        all_ranks += ranks
    report.figure("all projects", _summary(all_ranks))


def _summary(ranks):
    if not ranks:
        return "no commit makes a question"
    return f"Acc@1 {accuracy(ranks, 1):.1f}, Acc@5 {accuracy(ranks, 5):.1f}, of {len(ranks)} commit messages"


def git(clone, *arguments):
    return subprocess.check_output(["git", "-C", clone, *arguments], text=True, errors="replace")


def questions_in(clone, base):
    """Yields a question for each commit after `base` that changes just one source file, which `base` has."""
    present = set(git(clone, "ls-tree", "-r", "--name-only", base).splitlines())
    log = git(clone, "log", "--reverse", "--no-merges", "--name-only", "--format=%x01%B%x02", f"{base}..HEAD")
    for entry in log.split("\x01")[1:]:
        message, _, names = entry.partition("\x02")
        message = _AREA_PREFIX.sub("", _TRAILER.sub("", message).strip())
        changed = [path for path in names.splitlines() if path and role_of(path) == "source"]
        if len(changed) == 1 and changed[0] in present and len(message.split()) >= _MIN_WORDS:
            yield {"commit": base, "question": message, "answer": changed[0]}


def recent_questions(clone):
    """Moves the base commit back in steps, until the commits after it give enough questions."""
    commits = git(clone, "rev-list", "--first-parent", f"--max-count={_MAX_COMMITS}", "HEAD").split()
    questions = []
    for base in commits[_COMMIT_STEP::_COMMIT_STEP]:
        questions = list(questions_in(clone, base))
        if len(questions) >= _QUESTIONS:
            break
    return questions[:_QUESTIONS]
