"""The status of a repository with many worktrees, and the discovery of many checkouts."""

from tests.benchmarks.measuring import LeanAgent, await_index, medians, program
from tests.support.checkouts import Repo
from tests.support.servers import cli, serving

_WORKTREES = 50
_CHECKOUTS = 500


def measure(report, folder, options):
    repo = Repo.create(folder / "project", {f"{number % 20}/{number}.py": f"{number}\n" for number in range(500)})
    worktrees = [folder / f"tree{number}" for number in range(_WORKTREES)]
    for worktree in worktrees:
        repo.git("worktree", "add", "-q", worktree)
    for number in range(_CHECKOUTS):
        checkout = Repo.create(folder / f"code/{number % 25}/{number}")
        checkout.git("remote", "add", "origin", f"git@github.com:team/{number}")
    cli("root", "add", folder / "code")
    with serving(repo.path) as server:
        await_index("project")
        agent = LeanAgent(server.url)
        _measure_repository_info(report, agent, worktrees)
        _measure_discovery(report, agent)


def _measure_repository_info(report, agent, worktrees):
    def repository_info():
        agent.call("repository_info", repository="project")

    def git_status_in_each():
        for worktree in worktrees:
            program("git", "status", cwd=worktree)()

    name = f"repository_info on {_WORKTREES} worktrees, times git status in each"
    report.ratio(name, repository_info, git_status_in_each, rounds=9, at_most=1)


def _measure_discovery(report, agent):
    [root] = agent.call("repository_roots").json["profiles"][0]["roots"]
    [seconds] = medians([lambda: agent.call("find_checkout", repository=f"team/{_CHECKOUTS - 1}")], rounds=3)
    discovered = 0 if root["truncated"] else root["repositories"]
    detail = f"[find_checkout {seconds * 1000:.0f} ms]"
    report.bar("repositories discovered without truncation", discovered, at_least=_CHECKOUTS, detail=detail)
