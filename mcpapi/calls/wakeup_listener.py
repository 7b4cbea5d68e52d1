"""Lets coroutines sleep until another process says that the database has changed."""

import asyncio
import contextvars
import logging
import os
from contextlib import suppress
from functools import cache

from channels.layers import get_channel_layer
from django.conf import settings

from repos.system import wakeups

_LONGEST_SLEEP_S = 1.0
_REJOIN_S = 600

logger = logging.getLogger(__name__)


class WakeupListener:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._event = asyncio.Event()
        with suppress(FileExistsError):
            os.mkfifo(wakeups.pipe_path(), 0o600)
        self._pipe = os.open(wakeups.pipe_path(), os.O_RDWR | os.O_NONBLOCK)
        loop.add_reader(self._pipe, self._drain)
        self._relay = settings.REDIS_URL and loop.create_task(self._follow_redis(), context=contextvars.Context())

    def mark(self) -> asyncio.Event:
        """Take a mark, look at the database, then sleep on the mark: nothing in between is missed."""
        return self._event

    async def sleep(self, mark: asyncio.Event, seconds: float = _LONGEST_SLEEP_S) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(seconds, _LONGEST_SLEEP_S)):
                await mark.wait()

    def _beat(self) -> None:
        event, self._event = self._event, asyncio.Event()
        event.set()

    def _drain(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._pipe, 1 << 16)
        self._beat()

    async def _follow_redis(self) -> None:
        layer = get_channel_layer()
        channel = await layer.new_channel()
        while True:
            try:
                await layer.group_add(wakeups.GROUP, channel)
                async with asyncio.timeout(_REJOIN_S):
                    while await layer.receive(channel):
                        self._beat()
            except TimeoutError:
                continue
            except Exception as error:
                logger.warning("No wake-ups from Redis: %s", type(error).__name__)
                await asyncio.sleep(2)


def wakeup_listener() -> WakeupListener:
    return _pulse_of(asyncio.get_running_loop())


_pulse_of = cache(WakeupListener)
