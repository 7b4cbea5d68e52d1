"""Limits what strangers can ask of the tunnel listener, without slowing a session that has signed in."""

import time
from collections import OrderedDict
from dataclasses import dataclass, field

from mcpapi.transport.asgi import Application, Message, Receive, Scope, Send, header, reject_request

# The waiting page asks once a second.
_EACH = (60, 2)
_ALL = (300, 20)
_REGISTRATION_COST = 4
_ADDRESSES_KEPT = 4096


@dataclass
class Bucket:
    size: float
    refill_a_second: float
    used: float = 0
    last: float = field(default_factory=time.monotonic)

    def take(self, cost: float) -> bool:
        now = time.monotonic()
        self.used, self.last = max(self.used - (now - self.last) * self.refill_a_second, 0), now
        fits = self.used + cost <= self.size
        self.used += cost * fits
        return fits


class StrangerLimits:
    def __init__(self) -> None:
        self._all = Bucket(*_ALL)
        self._each = OrderedDict[str, Bucket]()

    def before(self, inner: Application) -> Application:
        """For routes that need no token."""

        async def limited(scope: Scope, receive: Receive, send: Send) -> None:
            if self._allows(scope, _REGISTRATION_COST if scope["path"].endswith("/register") else 1):
                await inner(scope, receive, send)
            else:
                await _too_many(scope, send)

        return limited

    def on_failure(self, inner: Application) -> Application:
        """For routes that take a token, where only a request without a good one counts."""

        async def limited(scope: Scope, receive: Receive, send: Send) -> None:
            replaced = False

            async def pass_on(message: Message) -> None:
                nonlocal replaced
                if message.get("status") in (401, 404) and not self._allows(scope, 1):
                    replaced = True
                    await _too_many(scope, send)
                elif not replaced:
                    await send(message)

            await inner(scope, receive, pass_on)

        return limited

    def _allows(self, scope: Scope, cost: float) -> bool:
        # The nearest proxy adds the last entry. A client can write only those before it.
        address = (header(scope, b"x-forwarded-for") or "").rpartition(",")[2].strip()[:45]
        bucket = self._each.setdefault(address, Bucket(*_EACH))
        self._each.move_to_end(address)
        if len(self._each) > _ADDRESSES_KEPT:
            self._each.popitem(last=False)
        return bucket.take(cost) and self._all.take(cost)


async def _too_many(scope: Scope, send: Send) -> None:
    problem = "Too many requests without a sign-in. Wait a few seconds."
    await reject_request(scope, send, 429, "too_many_requests", problem, {"retry-after": "2"})
