"""The one error that is shown to clients and to the owner."""

from enum import StrEnum


class Code(StrEnum):
    """Lists the kinds of refusal. Clients match on these values, so they must not change."""

    INVALID_ARGUMENT = "INVALID_ARGUMENT"
    NOT_FOUND = "NOT_FOUND"
    FORBIDDEN = "FORBIDDEN"
    WORKSPACE_INVALID = "WORKSPACE_INVALID"
    GRANT_INVALID = "GRANT_INVALID"
    CURSOR_INVALID = "CURSOR_INVALID"
    STALE_HASH = "STALE_HASH"
    NO_MATCH = "NO_MATCH"
    AMBIGUOUS_MATCH = "AMBIGUOUS_MATCH"
    REQUEST_CONFLICT = "REQUEST_CONFLICT"
    CONFLICT = "CONFLICT"
    TOO_LARGE = "TOO_LARGE"
    NOT_TEXT = "NOT_TEXT"
    BUSY = "BUSY"
    TIMEOUT = "TIMEOUT"
    UNAVAILABLE = "UNAVAILABLE"
    INTERNAL = "INTERNAL"


class Refusal(Exception):
    """Reports why a request was not carried out, and what to do next.

    The message must be safe for an agent to read. `paths` are the files whose content the message quotes.
    """

    def __init__(self, code: Code, message: str, *, paths: tuple[str, ...] = ()) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.paths = paths

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
