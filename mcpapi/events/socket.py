"""Status over a WebSocket."""

import asyncio
import itertools
from functools import partial
from typing import Any, Literal

from channels.generic.websocket import AsyncWebsocketConsumer
from django.utils import timezone
from pydantic import BaseModel, Field, ValidationError

from mcpapi.calls.call import compact_json
from mcpapi.calls.request import AuthenticatedRequest
from mcpapi.calls.threads import run_in_session_thread
from mcpapi.calls.wakeup_listener import wakeup_listener
from mcpapi.events.follower import GONE, Follower
from policies import audit
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from sessions.access import watches
from sessions.callers import authenticate

PATH = "/events"
SUBPROTOCOL = "repomcp.events.v1"
LIMITS = {"connections": 16, "repositories": 10, "message_bytes": 64 * 1024}
_REVOKED = 4403


class Request(BaseModel):
    type: Literal["subscribe", "unsubscribe", "ping"]
    repository: str = Field("", max_length=4096)
    repositories: list[str] = Field([], max_length=LIMITS["repositories"])
    interval_s: int = Field(watches.DEFAULT_INTERVAL_S, ge=watches.SHORTEST_INTERVAL_S, le=watches.LONGEST_INTERVAL_S)


def contract(origin: str) -> dict[str, Any]:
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


class StatusSocket(AsyncWebsocketConsumer):  # type: ignore[misc]
    # Wake-ups come through the pulse, so that a socket outlives a Redis that is away.
    channel_layer_alias = None
    open_now: set["StatusSocket"] = set()

    async def connect(self) -> None:
        self._admission: AuthenticatedRequest = self.scope["admission"]
        allowed = Permission.STATUS_SUBSCRIBE in self._admission.caller.permissions
        if not allowed or SUBPROTOCOL not in self.scope["subprotocols"] or len(self.open_now) >= LIMITS["connections"]:
            await self.close()
            return
        self.open_now.add(self)
        self._follower, self._sequence = Follower(self._admission.credential), itertools.count(1)
        # By resource: each way in which the client has named it.
        self._names: dict[str, list[str]] = {}
        await self.accept(SUBPROTOCOL)
        await self._say("hello", protocol=SUBPROTOCOL, limits=LIMITS)
        self._following = asyncio.create_task(self._follow())

    async def disconnect(self, code: int) -> None:
        if self in self.open_now:
            self.open_now.discard(self)
            self._following.cancel()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        try:
            request = Request.model_validate_json(text_data or "")
            if request.type == "ping":
                await self._say("pong")
            else:
                await run_in_session_thread(self._admission.session_id, partial(self._change, request))
                await self._say("subscribed", repositories=[spellings[0] for spellings in self._names.values()])
        except ValidationError:
            advice = (
                "Send JSON with a type of subscribe, unsubscribe or ping, a repository, and an interval_s of 5 to 300."
            )
            await self._say("error", code=Code.INVALID_ARGUMENT, message=advice)
        except Refusal as refusal:
            await self._say("error", code=refusal.code, message=refusal.message)

    def _change(self, request: Request) -> None:
        named = [*filter(None, [request.repository]), *request.repositories]
        caller = authenticate(self._admission.credential)
        if request.type == "unsubscribe":
            for uri in [uri for uri, spellings in self._names.items() if set(named) & set(spellings) or not named]:
                self._forget(uri)
            return
        self._follower.asked_at = timezone.now()
        record = partial(audit.record, actor=caller.session.actor, tool="status subscribe")
        for name in named or [""]:
            try:
                watch = watches.start_watch(caller, watches.find_target(caller, name), request.interval_s)
                if len({*self._names, uri := watches.URI_PREFIX + watch.pk}) > LIMITS["repositories"]:
                    raise Refusal(
                        Code.TOO_LARGE, f"A connection follows {LIMITS['repositories']} repositories. Drop one."
                    )
            except Refusal as refusal:
                record(outcome=refusal.code)
                raise
            record(repository=watch.name)
            self._names[uri] = [*dict.fromkeys([*self._names.get(uri, ()), name])][-8:]
            self._follower.sent[uri] = None

    def _forget(self, uri: str) -> None:
        self._names.pop(uri, None)
        self._follower.sent.pop(uri, None)

    async def _follow(self) -> None:
        try:
            while True:
                mark = wakeup_listener().mark()
                for event in await run_in_session_thread(self._admission.session_id, self._follower.news):
                    about = {"repository": self._names.get(event.uri, [""])[0], "resource_uri": event.uri}
                    if event.kind == GONE:
                        self._forget(event.uri)
                        await self._say("error", code=Code.NOT_FOUND, message="That checkout is gone.", **about)
                        continue
                    await self._say(
                        "event", sequence=next(self._sequence), kind=event.kind, **about, snapshot=event.snapshot
                    )
                await wakeup_listener().sleep(mark)
        except Refusal as refusal:
            await self._say("error", code=refusal.code, message=refusal.message)
        finally:
            await self.close(_REVOKED)

    async def _say(self, kind_of_message: str, /, **fields: Any) -> None:
        await self.send(compact_json({"type": kind_of_message, **fields}))
