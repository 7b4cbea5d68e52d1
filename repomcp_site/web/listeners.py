"""Which names each listener answers to. Tunnels connect from loopback, so a peer's address proves nothing."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from mcpapi.transport.asgi import Application, Receive, Scope, Send, header, reject_request
from repomcp_site.install.runtime import last_runtime
from sessions.oauth.listener_identity import SCOPE_KEY, ListenerIdentity

_PROXY_HEADERS = (b"forwarded", b"via", b"x-forwarded-", b"x-real-ip", b"cf-", b"cdn-loop", b"true-client-ip")


@dataclass(frozen=True)
class Listener:
    application: Application

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        listener = self.listener(scope, (header(scope, b"host") or "").lower())
        origin = header(scope, b"origin")
        if listener is None:
            await reject_request(
                scope, send, 403, "forbidden", "This listener does not answer to that Host, or to a proxy."
            )
        elif origin is not None and origin.lower() not in (listener.issuer, *listener.aliases):
            await reject_request(scope, send, 403, "forbidden", "Requests from other sites are refused.")
        else:
            # A client can set the root path with a header of Daphne's.
            await self.application({**scope, "root_path": "", SCOPE_KEY: listener}, receive, send)

    def listener(self, scope: Scope, host: str) -> ListenerIdentity | None:
        origins = _loopback_origins(scope)
        return ListenerIdentity(f"http://{host}", aliases=origins) if f"http://{host}" in origins else None


class AdminListener(Listener):
    def listener(self, scope: Scope, host: str) -> ListenerIdentity | None:
        proxied = any(name.startswith(_PROXY_HEADERS) for name, _ in scope["headers"])
        return None if proxied else super().listener(scope, host)


class TunnelListener(Listener):
    def listener(self, scope: Scope, host: str) -> ListenerIdentity | None:
        runtime = last_runtime()
        if runtime.public_origin:
            # An owner's proxy may pass the public name on, or put ours in its place.
            names = (urlsplit(runtime.public_origin).netloc, f"127.0.0.1:{scope['server'][1]}")
            known = host.removesuffix(":443") in names
            return ListenerIdentity(runtime.public_origin, runtime.tunnel_url, tunnelled=True) if known else None
        if runtime.tunnel == "openai" and (local := super().listener(scope, host)):
            # OpenAI names the resource after the tunnel, on a host that it does not publish.
            path = urlsplit(runtime.tunnel_url).path
            return ListenerIdentity(local.issuer, runtime.tunnel_url, local.aliases, tunnelled=True, relayed_path=path)
        return None


def _loopback_origins(scope: Scope) -> tuple[str, ...]:
    port = scope["server"][1]
    return f"http://127.0.0.1:{port}", f"http://localhost:{port}"
