from repos.checkout.registry import get_repository, open_checkout
from repos.sandbox.choice import prepare_launch
from repos.sandbox.confinement import confine
from sessions.jobs.execution import fresh_scratch
from tests.benchmarks.measuring import LeanAgent, await_index, medians, program
from tests.benchmarks.no_op import no_op_call
from tests.support.checkouts import real_project
from tests.support.servers import cli, serving


def measure(report, folder, options):
    repo = real_project(folder / "project")
    cli("repo", "add", repo.path, "--policy", "coding")
    record = get_repository("project")
    with serving() as server, fresh_scratch("bench", "bench") as scratch:
        await_index("project")
        space = LeanAgent(server.url).code(record, exec=True)
        launch = prepare_launch(confine(open_checkout(record), scratch, network=False), "true", "/", sandboxed=True)
        others = [program(*launch.command, cwd="/"), program("git", "status", cwd=repo.path)]
        with no_op_call() as nothing:
            [call] = medians([nothing], 300)
            ours, sandbox, status = medians([lambda: space.exec(cmd="true"), *others], 50)
        allowed = 40 * call + sandbox + 2 * status
        detail = f"[{ours * 1000:.0f} ms against {allowed * 1000:.0f} ms]"
        report.bar("exec of true, times 40 no-ops + sandbox + 2 git status", ours / allowed, at_most=1, detail=detail)
        lost = sum(space.exec(cmd=f"echo {number}").json["output"] != f"{number}\n" for number in range(1000))
        report.bar("jobs lost of 1,000 in a row", lost, at_most=0)
