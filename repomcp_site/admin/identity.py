"""How an action knows that it would do what its page showed.

Every action declares either `Shows` or `Unchecked`. A page passes the object that it rendered to the `action_url` or
`action_button` tag, which puts a digest of its facts into the URL. The action loads that object again and compares.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django import forms

from policies.base.signing import sign
from policies.refusal import Code, Refusal

FormT_contra = TypeVar("FormT_contra", bound=forms.Form, contravariant=True)

# The name under which the digest is sent.
SHOWN_FIELD = "shown"


@dataclass(frozen=True)
class Shows(Generic[FormT_contra]):
    """Declares the facts that decide what a click does."""

    # Loads what the form acts on, as it is now.
    load: Callable[[FormT_contra], Any]
    # Returns that object's facts, as values that JSON can hold, or None if it has none.
    facts: Callable[[Any], object]

    def digest(self, subject: Any) -> str:
        facts = self.facts(subject)
        return "" if facts is None else sign("shown", facts)[:32]

    def require_unchanged(self, form: FormT_contra, shown: str) -> None:
        if self.digest(self.load(form)) != shown:
            raise StalePage


@dataclass(frozen=True)
class Unchecked:
    """Declares that an action compares nothing with its page, and why that is right."""

    reason: str


REVOKES = Unchecked("Taking access away must work from any page, however old.")
TYPED = Unchecked("It acts only on what the owner typed.")


class StalePage(Refusal):
    def __init__(self) -> None:
        problem = "Something changed after the page was shown, so nothing was done."
        super().__init__(Code.CONFLICT, f"{problem} Check how it stands now, and try again.")
