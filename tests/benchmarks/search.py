"""Measures search and status on a project of thousands of files, against ripgrep and Git."""

import itertools
import time
from functools import partial

from repos.git.location import locate
from repos.index.reader import store_of
from tests.benchmarks.measuring import LeanAgent, await_index, medians, program
from tests.support.checkouts import real_project
from tests.support.servers import cli, serving

ROUNDS = 30
RARE_PATTERN = "def get_valid_filename"
BUG_REPORT = """\
bulk_update() crashes when a field is set to an F() expression and the batch size is zero
I update a few thousand rows from a management command. With the default batch size everything is saved, but when
the size comes from a setting that happens to be 0 the whole transaction is rolled back, and nothing says which
argument was wrong.

    for account in accounts:
        account.balance = F("balance") + 1
    Account.objects.using("replica").bulk_update(accounts, ["balance"], batch_size=settings.BATCH)

Traceback (most recent call last):
  File "/srv/app/billing/management/commands/accrue.py", line 31, in handle
  File "/srv/env/lib/python3.11/site-packages/django/db/models/manager.py", line 87, in manager_method
  File "/srv/env/lib/python3.11/site-packages/django/db/models/query.py", line 880, in bulk_update
ValueError: Batch size must be a positive integer.

QuerySet.bulk_create() accepts None for the same argument, so I expected zero to mean no limit as well. It happens on
PostgreSQL and on SQLite, with or without atomic requests, and the documentation does not mention the restriction.
"""


def measure(report, folder, options):
    repo = real_project(folder / "project")
    rg = program("rg", RARE_PATTERN, ".", cwd=repo.path)
    cli("repo", "add", repo.path)
    with serving() as server:
        space = LeanAgent(server.url).open("project")
        _measure_grep(report, repo, space, rg)
        _measure_symbols_and_context(report, space, rg)
        _measure_status(report, repo, space)


def _measure_grep(report, repo, space, rg):
    grep = partial(space.grep, pattern=RARE_PATTERN)
    await_index("project")
    store = store_of(locate(str(repo.path)))
    # Holding the lock keeps the server from rebuilding the index.
    with store.write_lock(60):
        store.discard()
        report.ratio("grep with no index, times rg", grep, rg, ROUNDS, at_most=1.3)
    await_index("project")
    report.ratio("grep, times rg", grep, rg, ROUNDS, at_most=1.3)


def _measure_symbols_and_context(report, space, rg):
    find_definition = partial(space.symbols, operation="definition", symbol="QuerySet.bulk_update")
    report.ratio("symbols definition, times faster than rg", find_definition, rg, ROUNDS, faster=3)
    numbers = itertools.count()

    def ask_new_question():
        space.fast_context(prompt=f"{BUG_REPORT} Seen in build{next(numbers)}.")

    report.ratio("fast_context on a bug report, times rg", ask_new_question, rg, ROUNDS, at_most=5)


def _measure_status(report, repo, space):
    git_status = program("git", "status", cwd=repo.path)
    numbers = itertools.count()

    def save():
        repo.write({"django/shortcuts.py": f"# {next(numbers)}\n"})
        time.sleep(0.05)

    _, tool_s, git_s = medians([save, space.git_status, git_status], ROUNDS)
    detail = f"[{tool_s * 1000:.1f} ms against {git_s * 1000:.1f} ms]"
    report.bar("git_status after a save, times git status", tool_s / git_s, at_most=1.3, detail=detail)
    report.ratio("git_status, times git status", space.git_status, git_status, ROUNDS, at_most=1.3)
