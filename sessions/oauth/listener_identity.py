"""How a request reached us: the names under which OAuth presents this server on that listener."""

from dataclasses import dataclass
from typing import cast

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest

SCOPE_KEY = "listener"
# One audience for 127.0.0.1 and localhost on any port, so that sessions outlive a change of port.
LOCAL_AUDIENCE = "http://127.0.0.1/mcp"


@dataclass(frozen=True, slots=True)
class ListenerIdentity:
    issuer: str
    audience: str = LOCAL_AUDIENCE
    # Other origins and resources that mean this server.
    aliases: tuple[str, ...] = ()
    tunnelled: bool = False
    # Any HTTPS resource that ends in this path means this server too.
    relayed_path: str = ""

    @property
    def resource(self) -> str:
        return f"{self.issuer}/mcp"

    def is_named_by(self, resource: str) -> bool:
        names = (self.issuer, *self.aliases)
        plain = resource.lower().rstrip("/")
        relayed = bool(self.relayed_path) and plain.startswith("https://") and plain.endswith(self.relayed_path)
        return not resource or relayed or plain.removesuffix("/mcp") in map(str.lower, names)


def listener_of(request: HttpRequest) -> ListenerIdentity:
    return cast(ListenerIdentity, cast(ASGIRequest, request).scope[SCOPE_KEY])
