"""What each listener serves."""

import asyncio
from typing import IO, Any, cast

from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.urls import re_path

from mcpapi.events import socket
from mcpapi.transport.application import Transport
from mcpapi.transport.asgi import Application, Receive, Scope, Send, not_found, send_json
from mcpapi.transport.guard import Guard
from repomcp_site.admin.live import owner_socket
from repomcp_site.web.listeners import AdminListener, Listener, TunnelListener
from repomcp_site.web.rate_limits import StrangerLimits

# Each request to Django takes a thread, and anyone may send these.
_OAUTH_REQUESTS_AT_ONCE = 4


class OAuthHandler(ASGIHandler):
    def __init__(self) -> None:
        super().__init__()
        self._turns = asyncio.Semaphore(_OAUTH_REQUESTS_AT_ONCE)

    async def handle(self, scope: Any, receive: Any, send: Any) -> None:
        async with self._turns:
            await super().handle(scope, receive, send)

    def create_request(self, scope: Any, body_file: IO[bytes]) -> Any:
        request, error = super().create_request(scope, body_file)
        if request is not None:
            request.urlconf = "repomcp_site.web.agent_urls"
        return request, error


async def health(scope: Scope, receive: Receive, send: Send) -> None:
    await send_json(send, 200, {"status": "ok"})


def build_listeners() -> dict[str, Application]:
    mcp, events = Guard(Transport()), _route(f"^{socket.PATH[1:]}$", Guard(socket.StatusSocket.as_asgi()))
    limits = StrangerLimits()
    public = _agent_routes(
        limits.on_failure(mcp), limits.before(cast(Application, OAuthHandler())), limits.before(health)
    )
    return {
        "agent": Listener(_router(_agent_routes(mcp, OAuthHandler(), health), [events])),
        "tunnel": TunnelListener(_router(public, [])),
        "admin": AdminListener(
            _router([_route("", ASGIHandler())], [_route(f"^{settings.ADMIN_PATH}/live/$", owner_socket())])
        ),
    }


def _agent_routes(mcp: Application, oauth: Any, health: Application) -> list[Any]:
    return [
        _route(r"^mcp/?$", mcp),
        _route(r"^t/(?P<token>[\w-]+)/mcp/?$", mcp),
        _route(r"^health$", health),
        _route(r"^(?:oauth|\.well-known)/", oauth),
    ]


def _router(http: list[Any], websocket: list[Any]) -> Application:
    rest = _route("", not_found)
    router: Application = ProtocolTypeRouter(
        {"http": URLRouter([*http, rest]), "websocket": URLRouter([*websocket, rest])}
    )
    return router


def _route(pattern: str, application: Any) -> Any:
    return re_path(pattern, application)
