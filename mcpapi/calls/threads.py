"""The threads on which blocking work runs. Each keeps its database connection."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

from django.db import DatabaseError, InterfaceError, connection

T = TypeVar("T")

_THREADS = 12
# One session can't take them all.
_THREADS_A_SESSION = 4

_calls = ThreadPoolExecutor(_THREADS, "call")
# Apart, so that slow calls never keep a request from being let in or turned away.
_checks = ThreadPoolExecutor(2, "check")
_shares: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()


async def run_in_session_thread(session_id: str, work: Callable[[], T]) -> T:
    share = _shares.setdefault(session_id, asyncio.Semaphore(_THREADS_A_SESSION))
    await share.acquire()
    running = asyncio.get_running_loop().run_in_executor(_calls, _reconnecting, work)
    # A client that hangs up does not stop the thread, so it must not get its share back either.
    running.add_done_callback(lambda _: share.release())
    return await asyncio.shield(running)


async def run_in_auth_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_checks, _reconnecting, work)


def run_in_background(work: Callable[[], object]) -> None:
    _calls.submit(_reconnecting, work)


def _reconnecting(work: Callable[[], T]) -> T:
    try:
        return work()
    except (DatabaseError, InterfaceError):
        connection.close()
        raise
