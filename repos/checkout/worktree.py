"""A working tree as Git sees it, before any policy applies. One object per checkout, shared by all calls."""

import os
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, lru_cache

from policies.base.paths import parents
from repos.checkout.ignores import Ignores, read_ignore_file
from repos.checkout.inventory import Inventory
from repos.git.location import Location
from repos.git.objects import Objects
from repos.git.program import Git
from repos.git.status import Entry, Status, read_status, status_inputs
from repos.git.tracked import Tracked, read_tracked
from repos.system.handles import open_folder
from repos.system.listing import Listing
from repos.system.signature import signature_of


class WorkingTree:
    def __init__(self, location: Location) -> None:
        self.location = location
        self.git = Git(location)
        self.objects = Objects(self.git)
        self._tracked: tuple[object, Tracked] = (None, Tracked(frozenset()))
        self._status: tuple[object, Status] = (None, Status())

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.location.root)

    def listing(self) -> Listing:
        return self.inventory.current(self.tracked(), self._base_ignores())

    def listing_with(self, ignore_files: Mapping[str, bytes]) -> Listing:
        """The listing as it would be if these folders' ignore files had this content."""
        return Inventory(self.location.root, ignore_files=ignore_files).current(self.tracked(), self._base_ignores())

    def tracked(self) -> Tracked:
        key, known = signature_of([f"{self.location.git_dir}/index"]), self._tracked
        if key is None or key != known[0]:
            tracked = read_tracked(self.git)
            known = self._tracked = (key, known[1] if tracked.files == known[1].files else tracked)
        return known[1]

    def is_ignored(self, path: str) -> bool:
        """Whether Git ignores the path, or a nested repository holds it, and it is not tracked."""
        ignores = self._base_ignores()
        for folder in ("", *parents(path)):
            if (ignores := ignores.beneath(folder) if folder else ignores).everything:
                break
            content = self._ignore_file(folder)
            ignores = ignores.hiding_everything() if content is None else ignores.with_file(folder, content)
        return ignores.covers(path) and path not in self.tracked()

    def status(self) -> Status:
        """Asks Git again only when a file, the index or a ref has changed."""
        inputs, listing, known = signature_of(status_inputs(self.git)), self.listing(), self._status
        # A submodule's HEAD moves without any file of ours showing it.
        nested = signature_of(_submodule_heads(self.location, listing))
        key = None if inputs is None or nested is None else (inputs, nested, listing)
        if key is None or key != known[0]:
            status, tracked = read_status(self.git, untracked=False), self.tracked()
            new = sorted(path for path in listing.versions.keys() - tracked.files if path not in tracked)
            known = self._status = (key, replace(status, entries=(*status.entries, *(Entry(p, "?", "?") for p in new))))
        return known[1]

    def _base_ignores(self) -> Ignores:
        try:
            with open(f"{self.location.common_dir}/info/exclude", "rb", buffering=0) as file:
                content = file.readall()
        except (FileNotFoundError, NotADirectoryError):
            content = b""
        return Ignores(self.git.ignores_case()).with_file("", content)

    def _ignore_file(self, folder: str) -> bytes | None:
        """None where everything in the folder must stay hidden."""
        try:
            with open_folder(self.location.root, folder) as handle:
                if folder and os.access(".git", os.F_OK, dir_fd=handle, follow_symlinks=False):
                    return None
                return read_ignore_file(handle)
        except (FileNotFoundError, NotADirectoryError):
            return b""
        except OSError:
            return None


def _submodule_heads(location: Location, listing: Listing) -> list[str]:
    return [f"{location.git_dir}/modules/{folder}/logs/HEAD" for folder in listing.nested_repositories]


_lock = threading.Lock()
_shared = lru_cache(maxsize=48)(WorkingTree)


def working_tree(location: Location) -> WorkingTree:
    with _lock:
        return _shared(location)
