"""Keeps clients working while the server's processes are killed at random."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil

# The name of the process of Python's language server.
LANGUAGE_SERVER = "ty"


@contextmanager
def working(clients):
    """Runs each client on a thread while the block runs."""
    stop = threading.Event()
    with ThreadPoolExecutor(len(clients)) as pool:
        futures = [pool.submit(client.work_until, stop) for client in clients]
        try:
            yield
        finally:
            stop.set()
        for future in futures:
            future.result()


def kill_at_random(server, randomness, seconds, targets):
    """Keeps killing one of the server's processes.

    Returns how often each was killed, and the processes that were beneath the killed ones.
    """
    kills = Counter()
    orphans = []
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(randomness.uniform(3, 25))
        target = randomness.choice(targets)
        if target == "redis":
            server.redis.kill()
            time.sleep(randomness.uniform(0, 4))
            server.redis.start()
            kills[target] += 1
        elif target == LANGUAGE_SERVER:
            kills[target] += _kill_language_servers(server)
        else:
            victim = server.child(f"repomcp_site.{target}")
            orphans += victim.children(recursive=True)
            victim.kill()
            kills[target] += 1
    return kills, orphans


def _kill_language_servers(server):
    killed = 0
    for process in psutil.Process(server.runtime.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if process.name() == LANGUAGE_SERVER:
                process.kill()
                killed += 1
    return killed
