"""Compares a checkout with a baseline, to find what changed while a job ran."""

import os
import shutil
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

from policies.base.paths import is_within, parents
from policies.refusal import Refusal
from repos.checkout import Checkout
from repos.checkout.dependency_folders import has_cache_name
from repos.edits import journal
from repos.edits.baseline import Baseline, is_unchanged, special_files
from repos.edits.checkout_activity import CheckoutActivity
from repos.edits.steps import Content, Step, read_content
from repos.edits.unserved import unserved_files
from repos.system.creation_time import creation_time
from repos.system.handles import NotAPlainFile
from repos.system.signature import TOO_RECENT


@dataclass(frozen=True)
class ExpectedState:
    """What the checkout would hold if the job had done nothing: the baseline, plus the changes recorded since."""

    baseline: Baseline
    # The `after` side of the latest recorded step of each path.
    recorded: Mapping[str, dict[str, Any] | None]
    folders: frozenset[str] | None
    job_started_at: float


@dataclass
class Differences:
    steps: list[Step] = field(default_factory=list)
    created_folders: list[str] = field(default_factory=list)
    removed_folders: list[str] = field(default_factory=list)
    # Readable paths whose earlier state can't be restored.
    not_undoable: list[str] = field(default_factory=list)
    # Paths that the policy hides.
    hidden: list[str] = field(default_factory=list)


class Comparison:
    def __init__(self, checkout: Checkout, expected: ExpectedState, git: CheckoutActivity) -> None:
        self._checkout = checkout
        self._expected = expected
        self._git = git
        self._entries = expected.baseline.entries
        self._listing = checkout.tree.listing()
        self._special = special_files(self._listing)
        self._signatures = {**self._listing.versions, **self._special}
        self._known_hashes = {entry.sha256 for entry in self._entries.values()}
        self._found = Differences()
        # New content is copied into the journal. What a job left must not fill the disk a second time.
        self._bytes_left = min(
            checkout.rules.limits.retained_output_bytes, shutil.disk_usage(settings.STATE_DIR).free // 2
        )

    def run(self) -> Differences:
        for path in sorted(self._candidates()):
            if not self._git.explains(path):
                self._compare_file(path)
        self._compare_folders()
        self._compare_submodules()
        return self._found

    def _candidates(self) -> set[str]:
        """Returns the paths that may have changed, judging by their signatures."""
        entries = self._entries
        touched = {
            path
            for path, signature in self._signatures.items()
            if path not in entries or not is_unchanged(entries[path], signature)
        }
        return {*touched, *self._expected.recorded, *(entries.keys() - self._signatures.keys())}

    def _compare_file(self, path: str) -> None:
        recorded = self._expected.recorded
        if not self._checkout.policy_allows(path.removesuffix("/.git")):
            if self._signature_proves_change(path) and path not in recorded:
                self._found.hidden.append(path)
            return
        is_new_special_file = path in self._special and path not in self._entries and not recorded.get(path)
        if path.endswith("/.git") or is_new_special_file:
            self._found.not_undoable.append(path)
            return
        if path not in self._signatures and self._is_ignored_now(path):
            return
        try:
            self._compare_content(path)
        except (OSError, Refusal):
            if self._signature_proves_change(path):
                self._found.not_undoable.append(path)

    def _compare_content(self, path: str) -> None:
        step = Step(path, self._expected_content(path), self._current_content(path))
        if not _differs(step):
            return
        step = self._git.without_git_changes(step)
        if self._existed_unseen(step):
            self._found.not_undoable.append(path)
        elif _differs(step):
            self._add_step(step)

    def _add_step(self, step: Step) -> None:
        size = len(step.after.data) if step.after else 0
        # A file that was there before is always kept: its earlier content is what undo is for.
        if size > self._bytes_left and step.before is None:
            self._found.not_undoable.append(step.path)
        else:
            self._bytes_left -= size
            self._found.steps.append(step)

    def _compare_submodules(self) -> None:
        """Notes the submodules that came or went, and the changes in those that are not served."""
        for folder in self._git.added_or_removed:
            is_visible = self._checkout.policy_allows(f"{folder}/README")
            (self._found.not_undoable if is_visible else self._found.hidden).append(f"{folder}/.git")
        before = self._expected.baseline.unserved
        now = unserved_files(self._checkout)
        for path in before.keys() | now.keys():
            is_certain = before.get(path) != TOO_RECENT or path not in now
            if is_certain and before.get(path) != now.get(path):
                self._found.hidden.append(path)

    def _compare_folders(self) -> None:
        known = self._expected.folders
        if known is None:
            return
        from_git = {folder for path in self._git.written_paths for folder in parents(path)}
        # A folder that Git now ignores has left the listing, but is still there.
        missing = {folder for folder in known - self._listing.folders if not self._is_folder(folder)}
        new = {folder for folder in self._listing.folders - known if not self._git.is_in_new_submodule(folder)}
        # A test run that only made its cache must not become the latest change, which `undo` reverts.
        caches = {folder for folder in new if any(map(has_cache_name, (folder, *parents(folder))))}
        self._found.created_folders = sorted(filter(self._is_visible, new - from_git - caches))
        self._found.removed_folders = sorted(filter(self._is_visible, missing - from_git))

    def _signature_proves_change(self, path: str) -> bool:
        """A file that was saved just before the baseline is a candidate whether or not it has changed."""
        in_both = path in self._entries and path in self._signatures
        return not in_both or self._entries[path].signature != TOO_RECENT

    def _existed_unseen(self, step: Step) -> bool:
        """Returns whether a new path holds an older file that was ignored until now. Undo must not delete it."""
        if step.path in self._entries or step.path in self._expected.recorded or step.before:
            return False
        if step.after is None or step.after.sha256 in self._known_hashes:
            return False
        path = f"{self._checkout.root}/{step.path}"
        # A move between two of the sandbox's mounts is a copy, which keeps only the modification time.
        return min(creation_time(path), os.lstat(path).st_mtime) < self._expected.job_started_at

    def _expected_content(self, path: str) -> Content | None:
        if path in self._expected.recorded:
            return journal.load_side(self._expected.recorded[path])
        return self._expected.baseline.content(self._checkout, path) if path in self._entries else None

    def _current_content(self, path: str) -> Content | None:
        try:
            return read_content(self._checkout.root, path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except NotAPlainFile as error:
            # A file that gained a hard link is still there, but can't be read.
            if stat.S_ISREG(error.mode):
                raise
            return None

    def _is_ignored_now(self, path: str) -> bool:
        return os.path.lexists(f"{self._checkout.root}/{path}") and self._checkout.tree.is_ignored(path)

    def _is_folder(self, path: str) -> bool:
        return os.path.isdir(f"{self._checkout.root}/{path}")

    def _is_visible(self, folder: str) -> bool:
        checkout = self._checkout
        is_hidden = checkout.rules.hides_folder(folder) or checkout.library_of(folder) is not None
        return is_within(folder, checkout.scope) and not is_hidden


def _differs(step: Step) -> bool:
    # A file that an edit created has no recorded mode.
    if step.before and step.after and step.before.mode is None:
        return step.before.data != step.after.data
    return step.before != step.after
