"""The one error that is shown to clients and to the owner."""

from enum import StrEnum

from policies.quoting import Text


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
    """The error raised when a request is not carried out. Its message says why, and what to do next.

    The message must be safe for an agent to read, and hold no file text or job output. That goes in `quote`. `rule` is
    for the owner alone: it tells the audit log what stopped the request. By default it is the message.
    """

    def __init__(self, code: Code, message: str, *, quote: Text = "", rule: str = "") -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.quote = quote
        self.rule = rule or message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
