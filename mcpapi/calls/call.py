"""What a tool's handler is given, and what it may return."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder

from policies import audit
from repos.checkout import Checkout
from sessions.callers import Caller
from sessions.models import Workspace
from sessions.oauth.listener_identity import ListenerIdentity
from sessions.workspaces.workspaces import checkout_of

# After this long, a scan stops and returns a cursor. ChatGPT gives up on a call at about 60 s.
_WORKING_TIME_S = 25

# Where a paged result stopped. Each tool chooses its own keys.
Position = dict[str, Any]


@dataclass
class Call:
    """The context of one call. `actor`, `repository` and `detail` go into its audit row."""

    tool: str
    listener: ListenerIdentity
    started: float = field(default_factory=time.monotonic)
    actor: audit.Actor = audit.ANONYMOUS
    repository: str = ""
    detail: str = ""
    # Where the last page ended, when the call comes through read_more.
    position: Position = field(default_factory=dict)
    recorded: bool = False
    caller: Caller = field(init=False)
    workspace: Workspace = field(init=False)

    @cached_property
    def checkout(self) -> Checkout:
        return checkout_of(self.workspace)

    @property
    def deadline(self) -> float:
        return self.started + _WORKING_TIME_S

    def record(self, paths: Iterable[str] = (), outcome: str = audit.OK) -> None:
        """Writes the call's audit row.

        Dispatch does this after the handler returns. A handler that changes something does it in its own transaction.
        """
        audit.record(
            actor=self.actor,
            tool=self.tool,
            repository=self.repository,
            paths=paths,
            outcome=outcome,
            detail=self.detail,
            duration_ms=round((time.monotonic() - self.started) * 1000),
        )
        self.recorded = True


@dataclass(frozen=True)
class Result:
    """A tool's answer. `paths` are the files whose content is in the text; `more` is where the next page starts."""

    text: str
    paths: Iterable[str] = ()
    more: Position | None = None
    structured: dict[str, Any] | None = None
    refused: bool = False


@dataclass(frozen=True)
class Wait:
    """An answer that is not ready yet. `poll` is called on each wake-up for up to `seconds`.

    It returns the result, or None to keep waiting. When its second argument is true, time is up and it must answer.
    """

    seconds: float
    poll: Callable[[Call, bool], Result | None]


def as_json(value: dict[str, Any], paths: Iterable[str] = ()) -> Result:
    return Result(compact_json(value), paths)


def compact_json(value: object) -> str:
    """Returns JSON without spaces, to save the model tokens."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, cls=DjangoJSONEncoder)
    # A name that is not UTF-8, such as a branch's, must not make the whole answer unsendable.
    return text if text.isascii() else text.encode(errors="replace").decode()
