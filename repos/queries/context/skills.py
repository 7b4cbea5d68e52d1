"""A project's own skills, where one clearly fits the question."""

import re
from contextlib import suppress

from policies.refusal import Refusal
from repos.checkout import Checkout
from repos.checkout.document import Document
from repos.index.terms import terms_in
from repos.queries.context.question import Question

_FOLDERS = (".agents/skills", ".claude/skills")
_MAX_SKILLS = 100


def is_skill(path: str) -> bool:
    return path.startswith(_FOLDERS) and path.endswith("/SKILL.md")


def matching_skill(checkout: Checkout, question: Question) -> Document | None:
    best: tuple[float, Document | None] = (0, None)
    for path in [path for folder in _FOLDERS for path in checkout.paths(folder) if is_skill(path)][:_MAX_SKILLS]:
        with suppress(Refusal):
            document = checkout.read(path)
            described = re.search(r"^description:(.*(?:\n[ \t].*)*)", document.text[:4000], re.MULTILINE)
            name, about = (
                set(terms_in(path.split("/")[-2].replace("-", " "))),
                set(terms_in(described[1] if described else "")),
            )
            shared = len((name | about) & question.title_terms.keys())
            named = bool(name) and name <= question.title_terms.keys()
            if (named or (shared >= 2 and 2 * shared >= len(question.title_terms))) and shared + named > best[0]:
                best = (shared + named, document)
    return best[1]
