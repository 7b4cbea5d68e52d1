"""The WebSocket that pushes status events to clients."""

import asyncio
import itertools
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from channels.generic.websocket import AsyncWebsocketConsumer
from pydantic import BaseModel, Field, ValidationError

from mcpapi.calls.call import compact_json
from mcpapi.calls.request import REQUEST_SCOPE_KEY, AuthenticatedRequest
from mcpapi.calls.threads import run_in_session_thread
from mcpapi.calls.wakeup_listener import wakeup_listener
from mcpapi.events.failures import report_failure
from mcpapi.events.follower import GONE, Event
from mcpapi.events.subscriptions import MAX_REPOSITORIES, Subscriptions
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from sessions.access import watches

PATH = "/events"
SUBPROTOCOL = "repomcp.events.v1"
LIMITS = {"connections": 16, "repositories": MAX_REPOSITORIES, "message_bytes": 64 * 1024}

# Daphne can send the first two only with the patch in repomcp_site.compat.daphne.
_CLOSE_INTERNAL_ERROR = 1011
_CLOSE_TRY_AGAIN_LATER = 1013
_CLOSE_FORBIDDEN = 4403

_USAGE = "Send JSON with a type of subscribe, unsubscribe or ping, a repository, and an interval_s of 5 to 300."


class ClientMessage(BaseModel):
    type: Literal["subscribe", "unsubscribe", "ping"]
    repository: str = Field("", max_length=4096)
    repositories: list[str] = Field([], max_length=MAX_REPOSITORIES)
    interval_s: int = Field(watches.DEFAULT_INTERVAL_S, ge=watches.SHORTEST_INTERVAL_S, le=watches.LONGEST_INTERVAL_S)


def describe_protocol(origin: str) -> dict[str, Any]:
    """Returns what a client needs to know to use the socket, as service_info reports it."""
    return {
        "url": origin.replace("http", "ws", 1) + PATH,
        "subprotocol": SUBPROTOCOL,
        "authorization": "The session's bearer token, in the Authorization header.",
        "client_messages": [
            {"type": "subscribe", "repository": "NAME", "interval_s": 15},
            {"type": "unsubscribe", "repository": "NAME"},
            {"type": "ping"},
        ],
        "server_messages": ["hello", "subscribed", "event", "error", "pong"],
        "limits": LIMITS,
    }


async def accept_and_report_failure(scope: Any, receive: Any, send: Any, error: Exception) -> None:
    """Logs an error from before the WebSocket handshake, accepts the socket, sends an error message and closes it.

    The handshake is accepted because a rejected one always reaches the client as 403 Forbidden.
    """
    failure = report_failure(error)
    subprotocol = SUBPROTOCOL if SUBPROTOCOL in scope["subprotocols"] else None
    await receive()  # The websocket.connect message.
    await send({"type": "websocket.accept", "subprotocol": subprotocol})
    await send({"type": "websocket.send", "text": compact_json(_error_message(failure))})
    await send({"type": "websocket.close", "code": _close_code_for(failure)})


class StatusSocket(AsyncWebsocketConsumer):  # type: ignore[misc]
    """The WebSocket consumer for one client: it takes subscriptions to repositories, and pushes their status events."""

    # Wake-ups come from the WakeupListener instead, so that a socket survives an outage of Redis.
    channel_layer_alias = None
    open_sockets: set["StatusSocket"] = set()

    def __init__(self) -> None:
        super().__init__()
        self._sequence = itertools.count(1)
        self._event_task: asyncio.Task[None] | None = None
        self._is_open = False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        # Channels doesn't call `disconnect` after an exception or a cancellation, so the clean-up is here.
        try:
            await super().__call__(scope, receive, send)
        except Exception as error:
            if not self._is_open:
                raise
            await self._close_after_failure(error)
        finally:
            self.open_sockets.discard(self)
            if self._event_task:
                self._event_task.cancel()

    async def connect(self) -> None:
        self._request: AuthenticatedRequest = self.scope[REQUEST_SCOPE_KEY]
        is_allowed = Permission.STATUS_SUBSCRIBE in self._request.caller.permissions
        has_free_slot = len(self.open_sockets) < LIMITS["connections"]
        if not (is_allowed and has_free_slot and SUBPROTOCOL in self.scope["subprotocols"]):
            await self.close()
            return
        self.open_sockets.add(self)
        self._subscriptions = Subscriptions(self._request.credential)
        await self.accept(SUBPROTOCOL)
        self._is_open = True
        await self._send_json({"type": "hello", "protocol": SUBPROTOCOL, "limits": LIMITS})
        self._event_task = asyncio.create_task(self._send_events())

    async def disconnect(self, code: int) -> None:
        self._is_open = False
        self.open_sockets.discard(self)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        try:
            reply = await self._handle(ClientMessage.model_validate_json(text_data or ""))
        except ValidationError:
            reply = _error_message(Refusal(Code.INVALID_ARGUMENT, _USAGE))
        except Refusal as refusal:
            reply = _error_message(refusal)
        await self._send_json(reply)

    async def _handle(self, message: ClientMessage) -> dict[str, Any]:
        if message.type == "ping":
            return {"type": "pong"}
        names = [message.repository, *message.repositories] if message.repository else message.repositories
        if message.type == "subscribe":
            update = partial(self._subscriptions.subscribe, names, message.interval_s)
        else:
            update = partial(self._subscriptions.unsubscribe, names)
        await run_in_session_thread(self._request.session_id, update)
        return {"type": "subscribed", "repositories": self._subscriptions.names()}

    async def _send_events(self) -> None:
        try:
            while True:
                next_wakeup = wakeup_listener().next_wakeup()
                for event in await run_in_session_thread(self._request.session_id, self._subscriptions.follower.poll):
                    await self._send_event(event)
                await wakeup_listener().wait_for(next_wakeup)
        except Refusal as refusal:
            await self._close_with_error(refusal, _CLOSE_FORBIDDEN)
        except Exception as error:
            await self._close_after_failure(error)

    async def _send_event(self, event: Event) -> None:
        source = {"repository": self._subscriptions.name_of(event.uri), "resource_uri": event.uri}
        if event.kind == GONE:
            self._subscriptions.remove(event.uri)
            await self._send_json({**_error_message(Refusal(Code.NOT_FOUND, "That checkout is gone.")), **source})
            return
        await self._send_json(
            {
                "type": "event",
                "sequence": next(self._sequence),
                "kind": event.kind,
                **source,
                "snapshot": event.snapshot,
            }
        )

    async def _close_after_failure(self, error: Exception) -> None:
        failure = report_failure(error)
        await self._close_with_error(failure, _close_code_for(failure))

    async def _close_with_error(self, refusal: Refusal, close_code: int) -> None:
        # Sending fails if the client is already closing. The socket is closed either way.
        with suppress(Exception):
            await self._send_json(_error_message(refusal))
        if self._is_open:
            self._is_open = False
            await self.close(close_code)

    async def _send_json(self, message: dict[str, Any]) -> None:
        if self._is_open:
            await self.send(compact_json(message))


def _error_message(refusal: Refusal) -> dict[str, Any]:
    return {"type": "error", "code": refusal.code, "message": refusal.message}


def _close_code_for(failure: Refusal) -> int:
    return _CLOSE_TRY_AGAIN_LATER if failure.code == Code.UNAVAILABLE else _CLOSE_INTERNAL_ERROR
