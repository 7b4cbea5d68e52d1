"""One vocabulary for both forges. Whatever a forge sends is checked here, and the unknown stays unknown."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from policies.base.text import one_line
from policies.rules.masking import mask

_MAX_REVIEWS = 20


class ForgeError(Exception):
    """In our own words: a program's errors can hold tokens and addresses."""

    def __init__(self, reason: str, *, rate_limited: bool = False, local: bool = False) -> None:
        super().__init__(reason)
        self.reason, self.rate_limited = reason, rate_limited
        # The forge was never asked, so there is nothing to back off from.
        self.local = local


@dataclass(frozen=True)
class CheckRun:
    name: str
    # succeeded, failed, running, pending, skipped or unknown.
    state: str
    job_id: int = 0


@dataclass(frozen=True)
class Comment:
    author: str
    body: str
    path: str = ""
    line: int = 0


@dataclass
class ChangeRequest:
    number: int
    url: str
    state: str
    draft: bool
    source_branch: str
    target_branch: str
    head: str
    conflict: bool | None
    decision: str = "unknown"
    blocking_reason: str | None = None
    checks: list[CheckRun] = field(default_factory=list)
    reviews: list[dict[str, Any]] = field(default_factory=list)
    # GitLab's id of the project whose pipeline ran, which may be a fork.
    pipeline_project: int = 0

    def as_snapshot(self, local_head: str | None) -> dict[str, Any]:
        names = ("number", "url", "state", "draft", "source_branch", "target_branch")
        blocking = {"blocking": self.blocking_reason is not None, "blocking_reason": self.blocking_reason}
        return {
            "merge_conflict": self.conflict,
            "change_request": {
                **{name: getattr(self, name) for name in names},
                "head_matches": self.head == local_head,
            },
            "ci": ci_summary(self.checks),
            "reviews": {"decision": self.decision, **blocking, "latest": self.reviews[-_MAX_REVIEWS:]},
        }


def without_request() -> dict[str, Any]:
    reviews = {"decision": "none", "blocking": False, "blocking_reason": None, "latest": []}
    return {"merge_conflict": None, "change_request": None, "ci": ci_summary([]), "reviews": reviews}


def ci_summary(checks: list[CheckRun]) -> dict[str, Any]:
    count = Counter(check.state for check in checks)
    fits = {
        "none": not checks,
        "failure_with_running": count["failed"] and (count["running"] or count["pending"]),
        "terminal_failure": count["failed"],
        **{state: count[state] for state in ("running", "pending", "unknown")},
        "success": True,
    }
    totals = {state: count[state] for state in ("succeeded", "failed", "running", "pending", "skipped")}
    return {"total": len(checks), **totals, "state": next(state for state, fit in fits.items() if fit)}


def states(**words: str) -> dict[str, str]:
    return {word: state for state, listed in words.items() for word in listed.split()}


def at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: Any, *keys: str) -> str:
    found = at(value, *keys)
    return one_line(mask(found[:2000]), 300) if isinstance(found, str) else ""


def prose(value: Any, *keys: str) -> str:
    found = at(value, *keys)
    return found if isinstance(found, str) else ""


def number(value: Any, *keys: str) -> int:
    found = at(value, *keys)
    return found if type(found) is int and 0 < found < 2**53 else 0


def items(value: Any, *keys: str) -> list[Any]:
    found = at(value, *keys)
    return found if isinstance(found, list) else []
