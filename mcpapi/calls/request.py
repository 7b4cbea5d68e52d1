"""An HTTP or WebSocket request whose token the guard has accepted."""

from dataclasses import dataclass
from typing import Any

from sessions.callers import Caller, Credential
from sessions.oauth.listener_identity import ListenerIdentity


@dataclass(frozen=True)
class AuthenticatedRequest:
    credential: Credential
    listener: ListenerIdentity
    caller: Caller

    @property
    def session_id(self) -> str:
        return self.caller.session.pk


def authenticated_request(context: Any) -> AuthenticatedRequest:
    admission: AuthenticatedRequest = context.request.scope["admission"]
    return admission
