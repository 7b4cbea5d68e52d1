"""One session sends as many requests as it can. Another session must still be served quickly."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.benchmarks.measuring import await_index, medians
from tests.support.checkouts import real_project, registered
from tests.support.programs import eventually
from tests.support.servers import serving

_FLOODING_THREADS = 64
# The index can't narrow this pattern, so each search reads every file.
_SLOW_PATTERN = r"[g-z]{9}\d{5}[A-Z]{3}"


def measure(report, folder, options):
    repo = registered(real_project(folder / "project"))
    with serving() as server:
        await_index(repo.name)
        noisy = server.agent().open(repo.name)
        quiet = server.agent().open(repo.name)
        with _flooding(noisy) as statuses:
            eventually(lambda: statuses[429])
            calls = [lambda: _search_until_accepted(noisy), lambda: quiet.read_file(path="django/shortcuts.py").ok]
            noisy_s, quiet_s = medians(calls, rounds=10)
    unexpected = statuses.total() - statuses[200] - statuses[429]
    report.bar("answers to the flood other than 200 and 429", unexpected, at_most=0, detail=str(dict(statuses)))
    detail = f"[{quiet_s * 1000:.0f} ms against {noisy_s * 1000:.0f} ms]"
    report.bar("the other session's call, times one of the flood's", quiet_s / noisy_s, at_most=0.5, detail=detail)


@contextmanager
def _flooding(workspace):
    """Sends searches from many threads while the block runs, and yields a live count of their HTTP statuses."""
    statuses = Counter()
    stop = threading.Event()

    def flood():
        while not stop.is_set():
            statuses[_search(workspace)] += 1

    with ThreadPoolExecutor(_FLOODING_THREADS) as pool:
        try:
            futures = [pool.submit(flood) for _ in range(_FLOODING_THREADS)]
            yield statuses
        finally:
            stop.set()
        for future in futures:
            future.result()


def _search(workspace):
    """Sends one slow search, and returns the HTTP status."""
    params = {"name": "grep", "arguments": {"workspace_token": workspace.token, "pattern": _SLOW_PATTERN}}
    return workspace.agent.post("tools/call", params).status_code


def _search_until_accepted(workspace):
    while _search(workspace) == 429:
        pass
