"""A working tree as Git sees it, before any policy applies. One object per checkout, shared by all calls."""

import os
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, lru_cache

from policies.base.paths import parents
from repos.checkout.ignores import IgnoreRules, read_ignore_file
from repos.checkout.inventory import Inventory
from repos.git.location import Location
from repos.git.objects import Objects
from repos.git.program import Git
from repos.git.status import Entry, Status, read_status, status_inputs
from repos.git.tracked import Tracked, read_tracked
from repos.system.handles import open_folder
from repos.system.listing import Listing
from repos.system.signature import combined_signature

_background = ThreadPoolExecutor(max_workers=1, thread_name_prefix="listing")


class WorkingTree:
    """Lists a checkout's files and reads its Git status, with caching. Get the shared one from `working_tree`."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.git = Git(location)
        self.objects = Objects(self.git)
        # Each cache is one (key, value) tuple, so that threads replace both together. A key of None never matches.
        self._tracked_cache: tuple[object, Tracked] = (None, Tracked(frozenset()))
        self._status_cache: tuple[object, Status] = (None, Status())

    @cached_property
    def inventory(self) -> Inventory:
        return Inventory(self.location.root)

    def listing(self) -> Listing:
        """Returns the files that are on disk now, except those that Git ignores."""
        return self.inventory.current(self.tracked(), self._base_ignore_rules())

    def list_in_background(self) -> None:
        """Starts listing the files in a background thread, so that a later `listing` call finds the cache filled."""
        _background.submit(self.listing)

    def listing_with(self, ignore_files: Mapping[str, bytes]) -> Listing:
        """Returns the listing as it would be with other .gitignore files. `ignore_files` has their text by folder."""
        inventory = Inventory(self.location.root, ignore_files=ignore_files)
        return inventory.current(self.tracked(), self._base_ignore_rules())

    def tracked(self) -> Tracked:
        """Returns the paths in Git's index. It returns the same object for as long as they stay the same."""
        key = combined_signature([f"{self.location.git_dir}/index"])
        cached_key, cached = self._tracked_cache
        if key is not None and key == cached_key:
            return cached
        tracked = read_tracked(self.git)
        if tracked.files == cached.files:
            tracked = cached
        self._tracked_cache = (key, tracked)
        return tracked

    def is_ignored(self, path: str) -> bool:
        """Returns whether the path is untracked, and is either ignored by Git or inside a nested repository."""
        rules = self._base_ignore_rules()
        for folder in ("", *parents(path)):
            if folder:
                rules = rules.for_subfolder(folder)
            if rules.ignores_everything:
                break
            rules = self._add_folder_rules(rules, folder)
        return rules.is_ignored(path) and path not in self.tracked()

    def status(self) -> Status:
        """Returns Git's status. It runs Git again only when a file, the index or a ref has changed."""
        git_signature = combined_signature(status_inputs(self.git))
        listing = self.listing()
        cached_key, cached = self._status_cache
        # A submodule's HEAD can move without a change to any listed file.
        submodule_signature = combined_signature(_submodule_head_logs(self.location, listing))
        key = None
        if git_signature is not None and submodule_signature is not None:
            key = (git_signature, submodule_signature, listing)
            if key == cached_key:
                return cached
        status = self._read_status(listing)
        self._status_cache = (key, status)
        return status

    def _read_status(self, listing: Listing) -> Status:
        """Asks Git about the tracked files, and takes the untracked ones from the listing."""
        status = read_status(self.git, untracked=False)
        tracked = self.tracked()
        # The set difference is fast, and `not in` also allows for another Unicode form.
        untracked_paths = sorted(path for path in listing.versions.keys() - tracked.files if path not in tracked)
        untracked = (Entry(path, staged="?", unstaged="?") for path in untracked_paths)
        return replace(status, entries=(*status.entries, *untracked))

    def _base_ignore_rules(self) -> IgnoreRules:
        """Returns the rules from .git/info/exclude."""
        try:
            with open(f"{self.location.common_dir}/info/exclude", "rb", buffering=0) as file:
                content = file.readall()
        except (FileNotFoundError, NotADirectoryError):
            content = b""
        return IgnoreRules(self.git.ignores_case()).with_file("", content)

    def _add_folder_rules(self, rules: IgnoreRules, folder: str) -> IgnoreRules:
        """Adds a folder's ignore file. Everything in a nested repository or an unreadable folder is ignored."""
        try:
            with open_folder(self.location.root, folder) as handle:
                if folder and os.access(".git", os.F_OK, dir_fd=handle, follow_symlinks=False):
                    return rules.ignoring_everything()
                content = read_ignore_file(handle)
        except (FileNotFoundError, NotADirectoryError):
            return rules
        except OSError:
            return rules.ignoring_everything()
        return rules.with_file(folder, content)


def _submodule_head_logs(location: Location, listing: Listing) -> list[str]:
    return [f"{location.git_dir}/modules/{folder}/logs/HEAD" for folder in listing.nested_repositories]


_cache_lock = threading.Lock()
_cached_working_tree = lru_cache(maxsize=48)(WorkingTree)


def working_tree(location: Location) -> WorkingTree:
    """Returns the WorkingTree that all calls share for this checkout."""
    # Without the lock, two threads could each create one.
    with _cache_lock:
        return _cached_working_tree(location)
