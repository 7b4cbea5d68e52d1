"""Opening a draft against `git worktree add`, and searching and reading in it against the checkout."""

import shutil
import statistics
import subprocess
import time
from functools import partial

from tests.benchmarks.linux import unpack_debian_source
from tests.benchmarks.measuring import LeanAgent, await_index, timed
from tests.support.checkouts import Repo, real_project
from tests.support.servers import cli, serving


def measure(report, folder, options):
    django = Repo(options.django) if options.django else real_project(folder / "django")
    _measure_tree(report, "Django", django, folder, path="django/utils/text.py", name="get_text_list", rounds=9)
    root = options.linux or unpack_debian_source(folder)
    if root is None:
        report.leave_out("drafts on Linux", "install Debian's linux-source, or give --linux")
        return
    _measure_tree(report, "Linux", Repo(root), folder, path="kernel/fork.c", name="ext4_mb_regular_allocator", rounds=3)


def _measure_tree(report, label, repo, folder, *, path, name, rounds):
    repository = cli("repo", "add", repo.path, "--policy", "coding")["name"]
    with serving() as server:
        await_index(repository)
        agent = LeanAgent(server.url)
        cli("draft", "allow", agent.session.pk, repository)
        in_checkout = agent.open(repository)
        index_bytes = cli("repo", "index", repository)["bytes"]
        _measure_opening(report, label, repo, agent, repository, folder, name, rounds)
        agent.reconnect()
        in_draft = agent.open(repository, mode="draft", task="measured")
        assert in_draft.write_file(path="new.txt", content=f"{name}\n").ok
        assert len(in_draft.grep(pattern=name).files) == len(in_checkout.grep(pattern=name).files) + 1
        for tool, arguments in {"grep": {"pattern": name}, "read_file": {"path": path}}.items():
            calls = [partial(getattr(space, tool), **arguments) for space in (in_draft, in_checkout)]
            report.ratio(f"{label}: {tool} in a draft, times the checkout", *calls, rounds=200, at_most=1.3)
        growth = cli("repo", "index", repository)["bytes"] - index_bytes
        report.bar(f"{label}: bytes that drafts added to the index", growth, at_most=0)
        cli("draft", "discard", repository, "measured")
        cli("repo", "remove", repository)


def _measure_opening(report, label, repo, agent, repository, folder, name, rounds):
    """Each tree is removed before the next is made, and the removal is not timed."""
    draft_times = []
    first_search_times = []
    worktree_times = []
    for task in map(str, range(rounds + 1)):
        subprocess.run(["sync"], check=True)
        agent.reconnect()
        started = time.perf_counter()
        space = agent.open(repository, mode="draft", task=task)
        draft_times.append(time.perf_counter() - started)
        first_search_times.append(timed(partial(space.grep, pattern=name)))
        cli("draft", "discard", repository, task)
        subprocess.run(["sync"], check=True)
        worktree_times.append(timed(partial(repo.git, "worktree", "add", "-q", "--detach", folder / "worktree")))
        shutil.rmtree(folder / "worktree")
        repo.git("worktree", "prune")
    # The first round warms the caches of both.
    draft_s = statistics.median(draft_times[1:])
    worktree_s = statistics.median(worktree_times[1:])
    detail = f"[{draft_s:.2f} s against {worktree_s:.2f} s]"
    report.bar(f"{label}: opening a draft, times git worktree add", draft_s / worktree_s, at_most=1.3, detail=detail)
    first_search_s = statistics.median(first_search_times[1:])
    report.figure(f"{label}: the first grep in a new draft, sent at once", f"{first_search_s:.2f} s")
