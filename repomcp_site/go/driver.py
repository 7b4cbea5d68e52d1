"""The driver interface, which every way of reaching a model implements, and the manual driver."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from sessions.models import Run

# Shows a progress message to the owner.
Say = Callable[[str], None]


class Failure(Exception):
    """The error that stops a `go` run. It is like a Refusal, but its code, the run's `failure_code`, is any string."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message


class Driver(ABC):
    """The base class of the ways to deliver a run's prompt to a model.

    A run can be resumed by another process, so a driver keeps its state in `run.handle` or in the run's folder.
    """

    # Whether the model can continue working after `go` has stopped waiting.
    outlasts_go = True

    def __init__(self, run: Run, say: Say) -> None:
        self.run = run
        self.say = say

    def prepare(self, prompt: str, timeout_s: float) -> None:  # noqa: B027
        """Does every step that can fail before the prompt is sent, so that such a failure can be retried."""

    @abstractmethod
    def send(self, prompt: str) -> None:
        """Sends the prompt. It is called at most once for a run."""

    def require_working(self) -> None:  # noqa: B027
        """Raises a Failure if the model can no longer report."""

    def close(self) -> None:  # noqa: B027
        """Removes whatever the driver created. It may be called more than once."""


class Manual(Driver):
    """The driver that prints the prompt for the owner to paste into a chat."""

    def send(self, prompt: str) -> None:
        instructions = "Paste this into a chat that is connected to repomcp."
        if self.run.kind == Run.Kind.CODE:
            instructions += " Its session needs the role developer."
        if self.run.arguments.get("attempts", 0) > 1:
            instructions += " Use a separate chat for each attempt."
        self.say(f"{instructions}\n\n{prompt}")
