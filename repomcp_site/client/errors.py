"""Turns the failures of an HTTP request into refusals that an agent can act on."""

from policies.refusal import Code, Refusal

_CODE_BY_ERROR = {"too_large": Code.TOO_LARGE, "too_many_requests": Code.BUSY}


def server_refusal(error: str | None = None, description: str | None = None) -> Refusal:
    """Returns the refusal for the `error` and `error_description` that the server sent, if it sent any."""
    code = _CODE_BY_ERROR.get(error or "", Code.FORBIDDEN)
    message = description or "The sign-in ended. Call again to start a new one."
    return Refusal(code, message.removeprefix(f"{code}: "))


def connection_broken() -> Refusal:
    """Returns the refusal for a request that got no response."""
    problem = "The connection to repomcp broke, so the call may or may not have run."
    return Refusal(Code.UNAVAILABLE, f"{problem} Repeat it with the same request_id.")
