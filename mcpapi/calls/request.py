"""What handlers know about a request after the guard has accepted its token."""

from dataclasses import dataclass
from typing import Any

from sessions.callers import Caller, Credential
from sessions.oauth.listener_identity import ListenerIdentity

# The key under which the guard stores the AuthenticatedRequest in the ASGI scope.
REQUEST_SCOPE_KEY = "authenticated_request"


@dataclass(frozen=True)
class AuthenticatedRequest:
    """An HTTP or WebSocket request with a valid token.

    `caller` is its authority on arrival. Work that happens later must authenticate `credential` again.
    """

    credential: Credential
    listener: ListenerIdentity
    caller: Caller

    @property
    def session_id(self) -> str:
        return self.caller.session.pk


def authenticated_request(context: Any) -> AuthenticatedRequest:
    """Returns the request that an MCP handler's context belongs to."""
    request: AuthenticatedRequest = context.request.scope[REQUEST_SCOPE_KEY]
    return request
