"""One session sends as much as it can, while another works."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks.measuring import await_index, medians
from tests.support.checkouts import real_project, registered
from tests.support.programs import eventually
from tests.support.servers import serving

_AT_ONCE = 64


def measure(report, folder, options):
    repo, stop, statuses = registered(real_project(folder / "project")), threading.Event(), Counter()
    with serving() as server, ThreadPoolExecutor(_AT_ONCE) as pool:
        await_index(repo.name)
        noisy, quiet = server.agent().open(repo.name), server.agent().open(repo.name)
        call = {"name": "grep", "arguments": {"workspace_token": noisy.token, "pattern": r"[g-z]{9}\d{5}[A-Z]{3}"}}

        def flood():
            while not stop.is_set():
                statuses[noisy.agent.post("tools/call", call).status_code] += 1

        try:
            flooding = [pool.submit(flood) for _ in range(_AT_ONCE)]
            eventually(lambda: statuses[429])
            read, queued = lambda: quiet.read_file(path="django/shortcuts.py").ok, lambda: _admitted(noisy, call)
            [theirs, ours] = medians([queued, read], 10)
        finally:
            stop.set()
        for each in flooding:
            each.result()
    others = statuses.total() - statuses[200] - statuses[429]
    report.bar("answers to the flood other than 200 and 429", others, at_most=0, detail=str(dict(statuses)))
    report.bar(
        "the other session's call, times one of the flood's",
        ours / theirs,
        at_most=0.5,
        detail=f"[{ours * 1000:.0f} ms against {theirs * 1000:.0f} ms]",
    )


def _admitted(space, call):
    while space.agent.post("tools/call", call).status_code == 429:
        pass
