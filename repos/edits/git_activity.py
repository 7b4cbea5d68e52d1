"""Separates what the owner did with Git during a job, such as a pull, from what the job did."""

import os
import time
from dataclasses import replace
from functools import cached_property

from policies.refusal import Code, Refusal
from repos.checkout import Checkout
from repos.edits.merging import merge_lines
from repos.edits.steps import Content, Step
from repos.git.refs import head_commit
from repos.git.status import operation_in_progress
from repos.git.trees import commit_listing
from repos.system.listing import MAX_READ_BYTES

# Stands for HEAD in a repository that has no commit yet.
NO_COMMIT = "unborn"
_GIT_WAIT_S = 2


def current_head(checkout: Checkout) -> str:
    return head_commit(checkout.git) or NO_COMMIT


def wait_until_git_is_idle(checkout: Checkout) -> None:
    """Waits briefly for a running Git command. A pull writes the files first, and moves HEAD last."""
    deadline = time.monotonic() + _GIT_WAIT_S
    lock = f"{checkout.tree.location.git_dir}/index.lock"
    while os.path.exists(lock) and time.monotonic() < deadline:
        time.sleep(0.05)


class GitActivity:
    """What Git has done to the working tree since HEAD was at `old_head`. If that is "", it is taken as unmoved."""

    def __init__(self, checkout: Checkout, old_head: str) -> None:
        self._checkout = checkout
        self.head = current_head(checkout)
        self._old_head = old_head or self.head

    @property
    def head_moved(self) -> bool:
        return self.head != self._old_head

    def explains(self, path: str) -> bool:
        """Returns whether Git alone accounts for the path's present state."""
        if path in self._merging_paths:
            return True
        return path in self.moved_paths and path not in self._dirty_paths

    def without_git_changes(self, step: Step) -> Step:
        """Returns the step as if the move of HEAD had come before it. Raises a Refusal if they can't be separated."""
        if step.path not in self.moved_paths:
            return step
        before = step.before.data if step.before else None
        old = self._data_at(self._old_head, step.path)
        new = self._data_at(self.head, step.path)
        if before == new:
            # The owner committed what was already there.
            return step
        # A reset to an earlier commit may have left the files as they were.
        if not self._moved_backwards:
            if before == old:
                return replace(step, before=_with_data(step, new))
            if before is not None and old is not None and new is not None:
                merged = merge_lines(old, before, new, allow_same_change=True)
                if merged is not None:
                    return replace(step, before=_with_data(step, merged))
        raise Refusal(Code.CONFLICT, "Both Git and the job changed this file.")

    @cached_property
    def moved_paths(self) -> frozenset[str]:
        """The paths that differ between the old HEAD and the new one."""
        if not self.head_moved:
            return frozenset()
        if NO_COMMIT in (self._old_head, self.head):
            commit = self.head if self._old_head == NO_COMMIT else self._old_head
            return frozenset(commit_listing(self._checkout.git, commit).versions)
        options = ("-r", "-z", "--name-only", "--no-renames")
        output = self._checkout.git.run("diff-tree", *options, self._old_head, self.head, "--")
        return frozenset(os.fsdecode(output).split("\0")[:-1])

    @cached_property
    def _dirty_paths(self) -> set[str]:
        return {path for entry in self._checkout.tree.status().entries for path in (entry.path, entry.old_path)}

    @cached_property
    def _merging_paths(self) -> set[str]:
        """The paths that an unfinished merge has written. It stops on a conflict before it moves HEAD."""
        if not operation_in_progress(self._checkout.git):
            return set()
        entries = self._checkout.tree.status().entries
        merged = [entry for entry in entries if entry.conflicted or entry.staged not in ".?"]
        return {path for entry in merged for path in (entry.path, entry.old_path)}

    @cached_property
    def _moved_backwards(self) -> bool:
        if NO_COMMIT in (self._old_head, self.head):
            return self.head == NO_COMMIT
        return self._checkout.git.run_unchecked("merge-base", "--is-ancestor", self.head, self._old_head).code == 0

    def _data_at(self, commit: str, path: str) -> bytes | None:
        blob = None if commit == NO_COMMIT else commit_listing(self._checkout.git, commit).versions.get(path)
        return self._checkout.tree.objects.read(str(blob), MAX_READ_BYTES) if blob else None


def _with_data(step: Step, data: bytes | None) -> Content | None:
    """Returns content with this data, and the mode that the step's file has."""
    if data is None:
        return None
    existing = step.before or step.after
    return Content(data, existing.mode if existing else None)
