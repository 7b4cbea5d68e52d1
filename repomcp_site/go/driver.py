"""The interface between a run and a way of reaching a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from sessions.models import Run

Say = Callable[[str], None]


class Failure(Exception):
    """A run's own kind of refusal, whose code goes into `failure_code`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message


class Driver(ABC):
    """Any method may be called by a later process than the one before it, so state goes in `run.handle`."""

    # Whether the model can go on working after `go` has stopped waiting.
    outlasts_go = True

    def __init__(self, run: Run, say: Say) -> None:
        self.run, self.say = run, say

    def prepare(self, prompt: str, timeout_s: float) -> None:  # noqa: B027
        """Does all that can fail without the prompt having left."""

    @abstractmethod
    def send(self, prompt: str) -> None:
        """Called at most once in a run's life."""

    def require_working(self) -> None:  # noqa: B027
        """Raises a Failure if no report can come any more."""

    def close(self) -> None:  # noqa: B027
        """Removes whatever the driver made. It may be called again."""


class Manual(Driver):
    def send(self, prompt: str) -> None:
        role = " Its session needs the role developer." * (self.run.kind == Run.Kind.CODE)
        self.say(f"Paste this into a chat that is connected to repomcp.{role}\n\n{prompt}")
