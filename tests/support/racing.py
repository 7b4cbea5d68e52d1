import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def race(count, work):
    """Runs `work(number)` on `count` threads that start at the same moment, and returns their results in order."""
    barrier = threading.Barrier(count)

    def run(number):
        barrier.wait()
        try:
            return work(number)
        finally:
            connection.close()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))
