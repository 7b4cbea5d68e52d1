"""Keeps the list of a working tree's files current, reading again only the folders that may have changed."""

import os
import stat
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field

from policies.base.paths import is_safe_name, join, parents
from policies.refusal import Code, Refusal
from policies.rules.denylist import denied_folder
from policies.rules.document import MAX_INVENTORY_PATHS
from repos.checkout.ignores import Ignores, read_ignore_file
from repos.git.tracked import Tracked
from repos.system.handles import is_plain, open_folder
from repos.system.listing import MAX_READ_BYTES, Listing, PathList
from repos.system.signature import TOO_RECENT, signature
from repos.system.watcher import Watcher


@dataclass(slots=True)
class _Folder:
    inherited: Ignores
    inode: int = 0
    nested: bool = False
    files: dict[str, int] = field(default_factory=dict)
    # Links and the like are never served, but Git's status depends on them.
    others: dict[str, int] = field(default_factory=dict)
    oversized: list[str] = field(default_factory=list)
    folders: dict[str, tuple[int, Ignores]] = field(default_factory=dict)
    unlisted: list[str] = field(default_factory=list)
    trusted: bool = field(default=True, compare=False)


class Inventory:
    def __init__(self, root: str, *, ignore_files: Mapping[str, bytes] | None = None) -> None:
        """`ignore_files` stands in for the ignore files of the folders that it names."""
        self._root = root
        self._ignore_files = ignore_files or {}
        self._lock = threading.Lock()
        self._watcher = Watcher(root)
        self._folders: dict[str, _Folder] = {}
        self._files: dict[str, int] = {}
        self._stale: set[str] = set()
        self._tracked = Tracked(frozenset())
        self._listing = Listing(PathList(()), {})
        self._changed = False
        self._device = 0

    @property
    def watched(self) -> bool:
        return self._watcher.working

    def current(self, tracked: Tracked, base: Ignores) -> Listing:
        with self._lock:
            self._stale |= self._watcher.changed_folders()
            if tracked is not self._tracked:
                self._follow(tracked)
            top, status = self._folders.get(""), os.stat(self._root)
            if top is None or (top.inherited, top.inode) != (base, status.st_ino):
                self._stale.add("")
            self._device = status.st_dev
            self._refresh(base)
            if self._changed:
                self._listing, self._changed = self._snapshot(), False
            return self._listing

    def _follow(self, tracked: Tracked) -> None:
        if self._folders and (moved := tracked.files ^ self._tracked.files):
            self._stale.update(["", *(folder for path in moved for folder in parents(path))])
        self._tracked = tracked

    def _refresh(self, base: Ignores) -> None:
        done: set[str] = set()
        for start in sorted(self._stale):
            if start and start not in self._folders:
                self._stale.discard(start)
            elif start not in done:
                pending = [(start, self._folders[start].inherited if start else base)]
                try:
                    while pending:
                        path, inherited = pending.pop()
                        done.add(path)
                        pending += self._visit(path, inherited)
                except BaseException:
                    self._stale.update(self._folders)
                    raise

    def _visit(self, path: str, inherited: Ignores) -> list[tuple[str, Ignores]]:
        """Reads one folder, and returns those beneath it that need reading too."""
        old, new = self._folders.get(path) or _Folder(inherited), self._read(path, inherited)
        self._folders[path] = new
        (self._stale.discard if new.trusted else self._stale.add)(path)
        if new != old or TOO_RECENT in new.files.values() or TOO_RECENT in new.others.values():
            self._changed = True
            for gone in old.files.keys() - new.files.keys():
                del self._files[gone]
            self._files.update(new.files)
            for gone in old.folders.keys() - new.folders.keys():
                self._drop(gone)
        if len(self._files) > MAX_INVENTORY_PATHS:
            raise Refusal(Code.TOO_LARGE, "This checkout has over a million files. The owner must ignore some in Git.")
        return [
            (child, ignores)
            for child, (inode, ignores) in new.folders.items()
            if (known := self._folders.get(child)) is None or (known.inode, known.inherited) != (inode, ignores)
        ]

    def _drop(self, path: str) -> None:
        pending = [path]
        while pending:
            if folder := self._folders.pop(path := pending.pop(), None):
                self._watcher.forget(path)
                pending += folder.folders
                for file in folder.files:
                    del self._files[file]

    def _read(self, path: str, inherited: Ignores) -> _Folder:
        try:
            with open_folder(self._root, path) as handle:
                status = os.fstat(handle)
                folder = _Folder(inherited, status.st_ino)
                folder.trusted = self._watcher.watch(path, handle) and status.st_dev == self._device
                with os.scandir(handle) as found:
                    entries = list(found)
                folder.nested = bool(path) and not inherited.everything and any(e.name == ".git" for e in entries)
                ignores = inherited.hiding_everything() if folder.nested else inherited
                ignores = ignores.with_file(path, self._ignore_files.get(path, read_ignore_file(handle)))
                for entry in entries:
                    self._add(folder, join(path, entry.name), entry, ignores)
                return folder
        except OSError:
            return _Folder(inherited, trusted=False)

    def _add(self, folder: _Folder, path: str, entry: os.DirEntry[str], ignores: Ignores) -> None:
        if not is_safe_name(entry.name):
            return
        try:
            if entry.is_dir(follow_symlinks=False):
                beneath = ignores.beneath(path)
                if denied_folder(entry.name) or (beneath.everything and not self._tracked.has_beneath(path)):
                    folder.unlisted.append(path)
                else:
                    folder.folders[path] = (entry.inode(), beneath)
            elif path in self._tracked or not ignores.covers(path):
                _add_file(folder, path, entry.stat(follow_symlinks=False))
        except FileNotFoundError:
            folder.trusted = False

    def _snapshot(self) -> Listing:
        folders, last = self._folders, self._listing
        nested = tuple(sorted(path for path, folder in folders.items() if folder.nested))
        return Listing(
            paths=last.paths if self._files.keys() == last.versions.keys() else PathList(self._files),
            versions=dict(self._files),
            oversized=frozenset(path for folder in folders.values() for path in folder.oversized),
            others={path: version for folder in folders.values() for path, version in folder.others.items()},
            nested_repositories=nested,
            unlisted_folders=tuple(path for folder in folders.values() for path in folder.unlisted),
        )


def _add_file(folder: _Folder, path: str, status: os.stat_result) -> None:
    version = signature(status)
    (folder.files if is_plain(status) else folder.others)[path] = version
    if status.st_size > MAX_READ_BYTES and is_plain(status):
        folder.oversized.append(path)
    # No event comes here when a file loses its other name in another folder.
    if version == TOO_RECENT or (stat.S_ISREG(status.st_mode) and status.st_nlink > 1):
        folder.trusted = False
