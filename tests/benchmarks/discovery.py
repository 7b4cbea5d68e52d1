from tests.benchmarks.measuring import LeanAgent, await_index, medians, program
from tests.support.checkouts import Repo
from tests.support.servers import cli, serving


def measure(report, folder, options):
    repo = Repo.create(folder / "project", {f"{number % 20}/{number}.py": f"{number}\n" for number in range(500)})
    for number in range(50):
        repo.git("worktree", "add", "-q", folder / f"tree{number}")
    for number in range(500):
        Repo.create(folder / f"code/{number % 25}/{number}").git(
            "remote", "add", "origin", f"git@github.com:team/{number}"
        )
    cli("root", "add", folder / "code")
    in_turn = [program("git", "status", cwd=folder / f"tree{number}") for number in range(50)]
    with serving(repo.path) as server:
        await_index("project")
        agent = LeanAgent(server.url)
        info = lambda: agent.call("repository_info", repository="project")
        report.ratio(
            "repository_info on 50 worktrees, times git status in each",
            info,
            lambda: [each() for each in in_turn],
            9,
            at_most=1,
        )
        [root] = agent.call("repository_roots").json["profiles"][0]["roots"]
        [seconds] = medians([lambda: agent.call("find_checkout", repository="team/499")], 3)
        report.bar(
            "repositories discovered uncut",
            root["repositories"] * (not root["truncated"]),
            at_least=500,
            detail=f"[find_checkout {seconds * 1000:.0f} ms]",
        )
