"""The one door through which content leaves a repository: a working tree or a commit, bound to its rules."""

import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from policies.base.paths import is_within, nfc, parents, parse_path
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from policies.rules import NOT_A_PLAIN_FILE, Rules, Verdict
from policies.rules.document import MIB
from repos.checkout.document import Document
from repos.checkout.worktree import WorkingTree
from repos.git.program import Git
from repos.git.status import Entry, Status
from repos.git.trees import commit_listing
from repos.system.edit_lock import edit_lock
from repos.system.handles import FileTooLarge, NotAPlainFile, read_file, real_spelling
from repos.system.listing import MAX_READ_BYTES, Listing

_SPECIAL_FILES = {stat.S_IFIFO: "a FIFO", stat.S_IFSOCK: "a socket", stat.S_IFCHR: "a device", stat.S_IFBLK: "a device"}


@dataclass(frozen=True)
class Checkout:
    """Made anew for each call. `spellings` are other absolute paths of the root, through links."""

    tree: WorkingTree
    rules: Rules
    scope: str = ""
    commit: str = ""
    spellings: tuple[str, ...] = ()

    @property
    def root(self) -> str:
        return self.tree.location.root

    @property
    def git(self) -> Git:
        return self.tree.git

    def at(self, commit: str) -> "Checkout":
        return replace(self, commit=commit)

    def parse(self, given: str) -> str:
        """A client's path, as the checkout spells it."""
        path = parse_path(given, roots=(self.root, *self.spellings))
        if self.commit and not path.isascii():
            return path if path in self.listing.versions else self.listing.paths.by_nfc.get(nfc(path), path)
        return real_spelling(self.root, path)

    def policy_allows(self, path: str) -> bool:
        """By policy and scope alone, which is enough for a path from the working tree's listing."""
        return self.rules.can_read(path) and (not self.scope or is_within(nfc(path), nfc(self.scope)))

    def visible_in_history(self, path: str) -> bool:
        """For a path from history: one that now holds an ignored file stays hidden at every commit."""
        if not self.policy_allows(path):
            return False
        return path in self._tracked or not (os.path.lexists(f"{self.root}/{path}") and self.tree.is_ignored(path))

    def explain(self, path: str) -> dict[str, Verdict]:
        ignored, listing, places = self.tree.is_ignored(path), self.tree.listing(), {*parents(path), path}
        actions = ("read", "write", "create")
        if self.rules.denial(path) is None:
            if not places.isdisjoint(listing.others):
                return dict.fromkeys(actions, NOT_A_PLAIN_FILE)
            if not places.isdisjoint(listing.nested_repositories):
                return dict.fromkeys(actions, Verdict(False, "it lies in a submodule or nested repository"))
        return {action: getattr(self.rules, action)(path, ignored=ignored) for action in actions}

    @cached_property
    def listing(self) -> Listing:
        """Unfiltered: pass its paths through `visible`."""
        listing = commit_listing(self.git, self.commit) if self.commit else self.tree.listing()
        if len(listing.versions) > (limit := self.rules.limits.inventory_paths):
            raise Refusal(
                Code.TOO_LARGE, f"This checkout has over {limit:,} files. The owner can raise inventory_paths."
            )
        return listing

    def visible(self, listed: Iterable[str]) -> Iterator[str]:
        return filter(self.visible_in_history if self.commit else self.policy_allows, listed)

    def paths(self, folder: str = "") -> Iterator[str]:
        return self.visible(self.listing.paths.beneath(folder or self.scope))

    def is_folder(self, path: str) -> bool:
        return not path or next(self.paths(path), None) is not None

    def nested_repositories(self) -> list[str]:
        return [path for path in self.listing.nested_repositories if self.policy_allows(f"{path}/README")]

    def read(self, given: str) -> Document:
        path = self.parse(given)
        try:
            if path and (
                self.visible_in_history(path)
                if self.commit
                else self.policy_allows(path) and not self.tree.is_ignored(path)
            ):
                return self.document(path, self.read_listed_bytes(path))
        except FileTooLarge:
            raise too_large(path) from None
        except NotAPlainFile as found:
            if kind := _SPECIAL_FILES.get(stat.S_IFMT(found.mode)):
                raise Refusal(Code.NOT_TEXT, f"{quoted(path)} is {kind}, a special file. It is never read.") from None
        except OSError:
            pass
        raise self.not_found_refusal(path)

    def read_listed_bytes(self, path: str) -> bytes:
        """For a path that `visible` gave. Raises OSError."""
        if not self.commit:
            return self._bytes_on_disk(path)
        if (blob := self.listing.versions.get(path)) is None:
            raise FileNotFoundError
        return self.tree.objects.read(str(blob), MAX_READ_BYTES)

    def document(self, path: str, data: bytes) -> Document:
        return Document(path, data, masked=self.rules.document.mask_secrets)

    def status(self) -> Status:
        status = self.tree.status()
        return replace(status, entries=tuple(filter(None, map(self._visible_side, status.entries))))

    def not_found_refusal(self, path: str) -> Refusal:
        """The same for a path that is missing and one that is hidden."""
        if self.is_folder(path):
            return Refusal(Code.INVALID_ARGUMENT, f"{quoted(path or '.')} is a folder. List it with glob.")
        if nested := next((each for each in self.nested_repositories() if is_within(path, each)), None):
            problem = f"{quoted(nested)} is a submodule or nested repository, which is skipped."
            return Refusal(Code.NOT_FOUND, f"{problem} The owner can register it on its own.")
        problem = f"There is no readable file {quoted(path)}: it is missing, hidden by the policy, or a link."
        return Refusal(Code.NOT_FOUND, f"{problem} Find paths with glob.")

    def _bytes_on_disk(self, path: str) -> bytes:
        try:
            return read_file(self.root, path, MAX_READ_BYTES)[0]
        except NotAPlainFile as found:
            if not stat.S_ISREG(found.mode):
                raise
        # While a batch replaces a file, it has a second name for a moment.
        with edit_lock(self.root):
            return read_file(self.root, path, MAX_READ_BYTES)[0]

    @cached_property
    def _tracked(self) -> frozenset[str]:
        return self.tree.tracked().files

    def _visible_side(self, entry: Entry) -> Entry | None:
        new, old = self.visible_in_history(entry.path), bool(entry.old_path) and self.visible_in_history(entry.old_path)
        if not entry.old_path or new == old:
            return entry if new else None
        return Entry(entry.path, "A", entry.unstaged) if new else Entry(entry.old_path, "D", ".")


def too_large(path: str) -> Refusal:
    return Refusal(
        Code.TOO_LARGE, f"{quoted(path)} is over {MAX_READ_BYTES // MIB} MiB. Files this large are not read."
    )
