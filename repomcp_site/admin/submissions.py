"""Gives a form one effect, however often a reload, a double click or Back sends it."""

import time
from dataclasses import dataclass

from django.contrib import messages
from django.http import QueryDict

from policies.base.signing import sign
from repomcp_site.models import Submission

# The hidden field that holds a new random value in each rendered form.
FORM_ID_FIELD = "form_id"

_IGNORED_FIELDS = ("csrfmiddlewaretoken", "next")
_WAIT_S = 30
_POLL_S = 0.05


@dataclass(frozen=True)
class Answer:
    """The message that an action ended with, and the page that shows it. `level` is one of Django's message levels."""

    level: int
    message: str
    redirect_to: str = ""


def submission_key(action_name: str, data: QueryDict) -> str:
    """Identifies one click. Buttons share a form, so it covers all that was sent. Returns "" without a form id."""
    if not data.get(FORM_ID_FIELD):
        return ""
    values = sorted(item for item in data.lists() if item[0] not in _IGNORED_FIELDS)
    return sign("submission", action_name, values)


def claim(key: str) -> bool:
    """Returns True to the first request that has this key, and False to every other."""
    _, created = Submission.objects.get_or_create(key=key)
    return created


def save_answer(key: str, answer: Answer) -> None:
    Submission.objects.filter(key=key).update(
        level=answer.level, message=answer.message, redirect_to=answer.redirect_to
    )


def first_answer(key: str) -> Answer:
    """Returns the answer to the first request that had this key, waiting for it if that one is still running."""
    deadline = time.monotonic() + _WAIT_S
    while time.monotonic() < deadline:
        first = Submission.objects.get(key=key)
        if first.level is not None:
            return Answer(first.level, first.message, first.redirect_to)
        time.sleep(_POLL_S)
    return Answer(messages.WARNING, "It is still running, or was interrupted. The audit shows whether it took effect.")
