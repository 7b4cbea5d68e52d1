"""Ranking on any projects, with questions made from their history. No weight is fitted to these.

A question is the message of a commit that changed one source file. All are asked at one commit that came before them,
so neither the index nor the history holds an answer.
"""

import re
import subprocess

from repos.parsing.file_roles import role_of
from tests.benchmarks.ranking import accuracy, indexed, rank_by_the_tool

_QUESTIONS = 60
_ENOUGH_WORDS = 30
_TRAILER = re.compile(r"(?im)^([\w-]+-by|change-id|(fix|close|resolve|ref)[sd]?:? *(#|http)).*$")
# "parser: mend…" and "fix(parser): …" give the answer away, as no report does.
_AREA = re.compile(r"^[\w/.(), -]{1,30}!?: ")


def measure(report, folder, options):
    if not options.projects:
        report.leave_out("languages", "give --projects")
        return
    every = []
    for clone in options.projects:
        ranks = [rank_by_the_tool(question, indexed(question, clone)[0]) for question in recent_questions(clone)]
        report.figure(clone.name, _described(ranks))
        every += ranks
    report.figure("all projects", _described(every))


def _described(ranks):
    if not ranks:
        return "no commit makes a question"
    return f"Acc@1 {accuracy(ranks, 1):.1f}, Acc@5 {accuracy(ranks, 5):.1f}, of {len(ranks)} commit messages"


def git(clone, *arguments):
    return subprocess.check_output(["git", "-C", clone, *arguments], text=True, errors="replace")


def questions_in(clone, base):
    present = set(git(clone, "ls-tree", "-r", "--name-only", base).splitlines())
    log = git(clone, "log", "--reverse", "--no-merges", "--name-only", "--format=%x01%B%x02", f"{base}..HEAD")
    for entry in log.split("\x01")[1:]:
        message, _, names = entry.partition("\x02")
        message = _AREA.sub("", _TRAILER.sub("", message).strip())
        changed = [path for path in names.splitlines() if path and role_of(path) == "source"]
        if len(changed) == 1 and changed[0] in present and len(message.split()) >= _ENOUGH_WORDS:
            yield {"commit": base, "question": message, "answer": changed[0]}


def recent_questions(clone):
    found = []
    for base in git(clone, "rev-list", "--first-parent", "--max-count=3000", "HEAD").split()[100::100]:
        if len(found := list(questions_in(clone, base))) >= _QUESTIONS:
            break
    return found[:_QUESTIONS]
