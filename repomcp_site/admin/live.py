"""Tells an open admin tab what has changed."""

import asyncio
from typing import Any

from channels.auth import AuthMiddlewareStack
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.contrib.sessions.models import Session as BrowserSession
from django.db.models import Max
from django.utils import timezone

from mcpapi.calls.threads import run_in_auth_thread
from mcpapi.calls.wakeup_listener import wakeup_listener
from policies.audit.search import last_row_id
from repomcp_site.admin.tags import address
from repos.models import CheckoutStatus, Repository
from sessions.models import Approval


class OwnerSocket(AsyncJsonWebsocketConsumer):  # type: ignore[misc]
    # Wake-ups come through the pulse, so that a socket outlives a Redis that is away.
    channel_layer_alias = None
    _following: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        if not self.scope["user"].is_superuser:
            await self.close()
            return
        self._opened_at = timezone.now()
        await self.accept()
        self._following = asyncio.create_task(self._follow())

    async def receive(self, *args: Any, **kwargs: Any) -> None:
        """The tab has nothing to say."""

    async def disconnect(self, code: int) -> None:
        if self._following:
            self._following.cancel()

    async def _follow(self) -> None:
        told = None
        try:
            while True:
                mark = wakeup_listener().mark()
                if (news := await run_in_auth_thread(self._news)) is None:
                    return
                if news != told:
                    await self.send_json(told := news)
                await asyncio.sleep(0.1)
                await wakeup_listener().sleep(mark)
        finally:
            await self.close()

    def _news(self) -> dict[str, Any] | None:
        """None once the owner has signed out."""
        if not BrowserSession.objects.filter(
            pk=self.scope["session"].session_key, expire_date__gt=timezone.now()
        ).exists():
            return None
        waiting = [
            {"code": each.code, "text": each.headline, "url": address(each)} for each in Approval.objects.waiting()
        ]
        shown = Repository.objects.filter(shown_at__gt=self._opened_at).order_by("-shown_at").first()
        polled = CheckoutStatus.objects.aggregate(last=Max("polled_at"))["last"]
        return {"waiting": waiting, "audit": last_row_id(), "polled": str(polled), "go": shown and address(shown)}


def owner_socket() -> Any:
    return AuthMiddlewareStack(OwnerSocket.as_asgi())
