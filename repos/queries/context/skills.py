"""Finds the project's own agent skill (a SKILL.md file) that matches a question."""

import re
from collections.abc import Set

from policies.refusal import Refusal
from repos.checkout import Checkout
from repos.checkout.document import Document
from repos.index.terms import terms_in
from repos.queries.context.question import Question

_FOLDERS = (".agents/skills", ".claude/skills")
_MAX_SKILLS = 100
_MAX_FRONT_MATTER_CHARS = 4000
_MIN_SHARED_TERMS = 2
# The description in YAML front matter, with its indented continuation lines.
_DESCRIPTION = re.compile(r"^description:(.*(?:\n[ \t].*)*)", re.MULTILINE)


def is_skill(path: str) -> bool:
    return path.startswith(_FOLDERS) and path.endswith("/SKILL.md")


def matching_skill(checkout: Checkout, question: Question) -> Document | None:
    """Returns the project's SKILL.md file that best matches the question's title, or None if none matches clearly."""
    paths = [path for folder in _FOLDERS for path in checkout.paths(folder) if is_skill(path)]
    best_skill = None
    best_score = 0
    for path in paths[:_MAX_SKILLS]:
        try:
            skill = checkout.read(path)
        except Refusal:
            continue
        score = _match_score(path, skill.text, question.title_terms.keys())
        if score > best_score:
            best_skill = skill
            best_score = score
    return best_skill


def _match_score(path: str, text: str, title_terms: Set[str]) -> int:
    """Counts the title's terms that are in the skill's name or description.

    The score is 0 unless the title has the skill's whole name, or at least half of the title's terms match.
    """
    folder_name = path.split("/")[-2]
    name_terms = set(terms_in(folder_name))
    description = _DESCRIPTION.search(text[:_MAX_FRONT_MATTER_CHARS])
    description_terms = terms_in(description[1] if description else "")
    shared = len(name_terms.union(description_terms).intersection(title_terms))
    if name_terms and name_terms.issubset(title_terms):
        return shared + 1
    return shared if shared >= max(_MIN_SHARED_TERMS, len(title_terms) / 2) else 0
