"""Rate-limits unauthenticated requests to the tunnel listener, without slowing a session that has signed in."""

import time
from collections import OrderedDict
from dataclasses import dataclass, field

from mcpapi.transport.asgi import Application, Message, Receive, Scope, Send, header, reject_request

_REGISTRATION_COST = 4
_MAX_ADDRESSES = 4096
# The longest text form of an IPv6 address.
_MAX_ADDRESS_LENGTH = 45


@dataclass
class LeakyBucket:
    """A rate limiter that allows a total cost of `capacity` in a burst, and `leak_per_s` each second on average."""

    capacity: float
    leak_per_s: float
    level: float = 0
    updated_at: float = field(default_factory=time.monotonic)

    def try_add(self, cost: float) -> bool:
        """Adds the cost if it fits, and returns whether it did."""
        now = time.monotonic()
        leaked = (now - self.updated_at) * self.leak_per_s
        self.level = max(self.level - leaked, 0)
        self.updated_at = now
        if self.level + cost > self.capacity:
            return False
        self.level += cost
        return True


class AnonymousRateLimiter:
    """Limits unauthenticated requests, both for each client address and in total."""

    def __init__(self) -> None:
        self._total = LeakyBucket(capacity=300, leak_per_s=20)
        # Least recently used first.
        self._by_address = OrderedDict[str, LeakyBucket]()

    def limit_requests(self, inner: Application) -> Application:
        """Wraps a route that needs no token, so that every request counts and one over the limit gets a 429."""

        async def limited(scope: Scope, receive: Receive, send: Send) -> None:
            cost = _REGISTRATION_COST if scope["path"].endswith("/register") else 1
            if self._allows(scope, cost):
                await inner(scope, receive, send)
            else:
                await _send_too_many_requests(scope, send)

        return limited

    def limit_failures(self, inner: Application) -> Application:
        """Wraps a route that needs a token. Only 401 and 404 responses count, and over the limit they become 429."""

        async def limited(scope: Scope, receive: Receive, send: Send) -> None:
            response_replaced = False

            async def send_unless_limited(message: Message) -> None:
                nonlocal response_replaced
                # A bad token gets 401 in a header, and 404 in the path.
                if message.get("status") in (401, 404) and not self._allows(scope, cost=1):
                    response_replaced = True
                    await _send_too_many_requests(scope, send)
                elif not response_replaced:
                    await send(message)

            await inner(scope, receive, send_unless_limited)

        return limited

    def _allows(self, scope: Scope, cost: float) -> bool:
        address = _client_address(scope)
        # The rate leaves room for the waiting page, which polls once a second.
        bucket = self._by_address.setdefault(address, LeakyBucket(capacity=60, leak_per_s=2))
        self._by_address.move_to_end(address)
        if len(self._by_address) > _MAX_ADDRESSES:
            self._by_address.popitem(last=False)
        return bucket.try_add(cost) and self._total.try_add(cost)


def _client_address(scope: Scope) -> str:
    # The nearest proxy adds the last entry. A client can forge only those before it.
    _, _, last_entry = (header(scope, b"x-forwarded-for") or "").rpartition(",")
    return last_entry.strip()[:_MAX_ADDRESS_LENGTH]


async def _send_too_many_requests(scope: Scope, send: Send) -> None:
    problem = "Too many requests without a sign-in. Wait a few seconds."
    await reject_request(scope, send, 429, "too_many_requests", problem, {"retry-after": "2"})
