"""Makes ranking questions out of the history of any clones, as JSON lines.

    python -m tests.benchmarks.commit_questions CLONE… > QUESTIONS

A question is the message of a commit that changed one source file. All are asked at one commit that came before them,
so neither the index nor the history holds an answer.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from repos.context.roles import role_of

_QUESTIONS = 60
_ENOUGH_WORDS = 30
_TRAILER = re.compile(r"(?im)^([\w-]+-by|change-id|(fix|close|resolve|ref)[sd]?:? *(#|http)).*$")
# "parser: mend…" and "fix(parser): …" give the answer away, as no report does.
_AREA = re.compile(r"^[\w/.(), -]{1,30}!?: ")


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
            yield {"repo": clone.name, "commit": base, "question": message, "answer": changed[0]}


def recent_questions(clone):
    found = []
    for base in git(clone, "rev-list", "--first-parent", "--max-count=3000", "HEAD").split()[100::100]:
        if len(found := list(questions_in(clone, base))) >= _QUESTIONS:
            break
    return found[:_QUESTIONS]


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        for question in recent_questions(Path(folder)):
            print(json.dumps(question))
