import time

from tests.benchmarks.measuring import LeanAgent, await_index, memory_mb
from tests.benchmarks.no_op import no_op_call
from tests.support.checkouts import real_project
from tests.support.servers import serving


def measure(report, folder, options):
    repo, began = real_project(folder / "project"), time.perf_counter()
    with serving(repo.path) as server:
        report.figure("start-up, to the first answer", f"{time.perf_counter() - began:.1f} s")
        await_index("project")
        space = LeanAgent(server.url).open("project")
        with no_op_call() as nothing:
            read = lambda: space.read_file(path="django/utils/text.py")
            report.ratio("read_file of 200 lines, times a no-op tool", read, nothing, 1000, at_most=4)
        report.figure("memory of all processes", f"{memory_mb(server):.0f} MB")
