"""The cost of a tool call, the time to start, and the memory used."""

import time

from tests.benchmarks.measuring import LeanAgent, await_index, memory_mb
from tests.benchmarks.no_op import no_op_call
from tests.support.checkouts import real_project
from tests.support.servers import serving


def measure(report, folder, options):
    repo = real_project(folder / "project")
    started_at = time.perf_counter()
    with serving(repo.path) as server:
        report.figure("start-up, to the first answer", f"{time.perf_counter() - started_at:.1f} s")
        await_index("project")
        workspace = LeanAgent(server.url).open("project")
        with no_op_call() as no_op:
            read = lambda: workspace.read_file(path="django/utils/text.py")
            report.ratio("read_file of 200 lines, times a no-op tool", read, no_op, rounds=1000, at_most=4)
        report.figure("memory of all processes", f"{memory_mb(server):.0f} MB")
