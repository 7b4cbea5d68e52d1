"""Which commit last changed each line. Git gives only line numbers; the text comes through the checkout."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from policies.refusal import Code, Refusal
from policies.rules.masking import mask
from repos.checkout import Checkout
from repos.checkout.document import Document
from repos.git.program import MISSING_OBJECT

_RANGE = re.compile(r"([0-9a-f]{40,64}) \d{1,9} (\d{1,9}) (\d{1,9})")
_LATEST_TIME = 253_402_300_000


@dataclass
class Origin:
    commit: str
    author: str = ""
    date: str = ""


def blame(checkout: Checkout, document: Document, first: int, last: int) -> dict[int, Origin]:
    """By line number. A line that is not committed has no entry."""
    source = (checkout.commit,) if checkout.commit else ("--contents", "-")
    options = ("--incremental", "--no-textconv", "--no-ignore-revs-file", f"-L{first},{last}")
    stdin = b"" if checkout.commit else document.data
    finished = checkout.git.run_unchecked("blame", *options, *source, "--", document.path, stdin=stdin)
    if finished.code == 0:
        return parse_blame(finished.output.decode(errors="replace"), first, last)
    if re.search(rb"no such (path|ref)", finished.errors):
        return {}
    problem = MISSING_OBJECT if checkout.git.is_partial_clone() else "git blame failed on this file. Try git_log."
    raise Refusal(Code.UNAVAILABLE, problem)


def parse_blame(output: str, first: int, last: int) -> dict[int, Origin]:
    origins: dict[str, Origin] = {}
    lines: dict[int, Origin] = {}
    origin = Origin("")
    for line in output.split("\n"):
        key, _, value = line.partition(" ")
        if found := _RANGE.fullmatch(line):
            origin = origins.setdefault(found[1], Origin(found[1]))
            numbers = range(max(int(found[2]), first), min(int(found[2]) + int(found[3]), last + 1))
            lines |= dict.fromkeys(numbers if found[1].strip("0") else (), origin)
        elif key == "author":
            origin.author = mask(value)
        elif key == "author-time" and re.fullmatch(r"[0-9]{1,18}", value):
            origin.date = datetime.fromtimestamp(min(int(value), _LATEST_TIME), UTC).date().isoformat()
    return lines
