"""Keeps a change to a .gitignore from bringing hidden files into view."""

from collections.abc import Sequence

from policies.base.paths import fold
from policies.refusal import Code, Refusal
from repos.checkout import Checkout
from repos.checkout.ignores import IGNORE_FILE
from repos.edits.steps import Step


def require_nothing_revealed(checkout: Checkout, steps: Sequence[Step]) -> None:
    changed = {
        step.path.rpartition("/")[0]: step.after.data if step.after else b""
        for step in steps
        if fold(step.path.rpartition("/")[2]) == IGNORE_FILE
    }
    if changed:
        revealed = checkout.tree.listing_with(changed).versions.keys() - checkout.tree.listing().versions.keys()
        if any(map(checkout.rules.can_read, revealed)):
            problem = "This change to a .gitignore would reveal files that are hidden now."
            raise Refusal(Code.FORBIDDEN, f"{problem} Keep the patterns that it has, or ask the owner to change it.")
