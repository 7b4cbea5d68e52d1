"""Runs work in a child process, and kills that with SIGKILL just before its nth lasting step."""

import functools
import itertools
import os
import re
import signal
import sys
import traceback

from django.db import connection

from repos.checkout import worktree

_CHANGING_EVENTS = {"open", "os.mkdir", "os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir", "os.chmod"}
# These only read, or add an object that nothing refers to yet. A kill before one is like a kill before the next step.
_HARMLESS_GIT_COMMANDS = {
    *("cat-file", "check-attr", "check-ref-format", "commit-tree", "config", "diff-tree", "for-each-ref", "log"),
    *("hash-object", "ls-files", "ls-tree", "merge-base", "rev-parse", "status", "symbolic-ref", "var", "version"),
}
# The same goes for the state folder's files with random names, which no later run reads.
_SCRATCH = re.compile(r"/drafts/\w+/(index-|tmp)|/\.writing-")


def steps_to_kill_at():
    """Counts through every step under the profile `soak`, which takes minutes, and otherwise through every third."""
    return itertools.count(step=1 if os.environ.get("REPOMCP_TEST_PROFILE") == "soak" else 3)


def is_killed_at(step, work):
    """Returns True if the work was killed, and False if it has fewer steps and ran to its end."""
    connection.close()
    # The child holds on to these, because closing them would end the parent's watches too.
    parents_trees = worktree._cached_working_tree
    if (child := os.fork()) == 0:
        try:
            # With the parent's working trees, the child would take the file events that the parent waits for.
            worktree._cached_working_tree = functools.cache(parents_trees.__wrapped__)
            _kill_at(step)
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert exit_code in (0, -signal.SIGKILL)
    return exit_code != 0


def _kill_at(step):
    """A step is a call that changes the disk, a Git command that may, or a commit in the database."""
    steps = itertools.count()
    real_commit = connection.commit

    def take_step():
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def on_event(event, arguments):
        if _changes_the_disk(event, arguments):
            take_step()

    def commit():
        take_step()
        real_commit()

    def execute(run, sql, *arguments):
        if not connection.in_atomic_block and sql.startswith(("INSERT", "UPDATE", "DELETE")):
            take_step()
        return run(sql, *arguments)

    sys.addaudithook(on_event)
    connection.commit = commit
    connection.execute_wrappers.append(execute)


def _changes_the_disk(event, arguments):
    if event == "subprocess.Popen":
        _, command, _, environment = arguments
        is_on_scratch = _SCRATCH.search(environment.get("GIT_INDEX_FILE", ""))
        return _HARMLESS_GIT_COMMANDS.isdisjoint(command) and not is_on_scratch
    if event not in _CHANGING_EVENTS:
        return False
    path = str(arguments[1] if event == "os.rename" else arguments[0])
    if _SCRATCH.search(path):
        return False
    if event == "open":
        _, _, flags = arguments
        # Lock files are opened to append, and nothing is written to them.
        return bool(flags & os.O_CREAT) and not flags & os.O_APPEND
    return event != "os.mkdir" or not (os.path.isabs(path) and os.path.exists(path))
