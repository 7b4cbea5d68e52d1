import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def race(count, work):
    """Runs `work(number)` on this many threads, all let go at once."""
    start = threading.Barrier(count)

    def run(number):
        start.wait()
        try:
            return work(number)
        finally:
            connection.close()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))
