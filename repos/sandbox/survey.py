"""Finds what a job must not read or write in a checkout. It includes ignored files, as most secrets are ignored."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from policies.base.paths import is_safe_name, join, parents
from policies.rules import Rules
from policies.rules.denylist import VERSION_CONTROL
from repos.checkout import Checkout
from repos.checkout.dependency_folders import (
    DEPENDENCY_FOLDERS,
    are_environment_entries,
    has_cache_name,
    has_dependency_name,
    is_dependency_folder,
)
from repos.checkout.installed import InstalledFolder
from repos.sandbox.crowding import too_many_paths
from repos.system.handles import open_folder
from repos.system.signature import TOO_RECENT, metadata_hash, signature

_BUILD_FOLDERS = frozenset({"dist", "build", "coverage", "target", "out"})
# A job needs these, so it may use them even if the policy excludes them.
_ALWAYS_USABLE = DEPENDENCY_FOLDERS | _BUILD_FOLDERS | {".venv", "venv"}
_BUILD_PRODUCT = re.compile(r"\.(so|dylib|node)$|\.egg-info/[^/]+$|(^|/)_{0,2}version_{0,2}\.py$")
# Each path becomes a mount or a rule in the sandbox.
_MAX_PATHS = 2000


@dataclass
class Survey:
    """The paths that a sandbox must treat specially, relative to the checkout's root."""

    hidden_files: list[str] = field(default_factory=list)
    hidden_folders: list[str] = field(default_factory=list)
    read_only: list[str] = field(default_factory=list)
    caches: list[str] = field(default_factory=list)
    dependencies: list[str] = field(default_factory=list)
    # Links that are named like a dependency folder. They may lead anywhere.
    dependency_links: list[str] = field(default_factory=list)
    # Files that installing the project generates beside its source, such as compiled modules.
    build_products: list[str] = field(default_factory=list)
    # Folders that have yet to be scanned. A finished survey has none.
    pending_folders: list[str] = field(default_factory=list)

    def extend(self, other: "Survey") -> None:
        for name, paths in vars(other).items():
            getattr(self, name).extend(paths)

    def path_count(self) -> int:
        return sum(len(paths) for paths in vars(self).values())


def survey_checkout(checkout: Checkout, *, for_copy: bool = False) -> Survey:
    """Walks the whole checkout, and returns the paths that a sandbox must hide, make read-only or treat specially.

    Raises Refusal if there are too many of them. A job in a copy sees only the checkout's dependency folders, so with
    `for_copy` no other paths count.
    """
    survey = Survey()
    survey.extend(_scanner_for(checkout.root, checkout.rules).walk(checkout))
    covered = [*survey.hidden_files, *survey.hidden_folders, *survey.read_only, *survey.caches]
    if for_copy:
        dependencies = set(survey.dependencies)
        covered = [path for path in covered if not dependencies.isdisjoint(parents(path))]
    covered += [*survey.dependencies, *survey.dependency_links]
    if len(covered) > _MAX_PATHS:
        raise too_many_paths(covered)
    return survey


def hidden_in_dependency(checkout: Checkout, folder: InstalledFolder) -> tuple[list[str], list[str]]:
    """Returns the names of the files, and of the folders, that the checkout's policy hides in a dependency folder."""
    survey = _scanner_for(folder.root, checkout.rules).scan(checkout, folder.path).survey or Survey()
    return list(map(os.path.basename, survey.hidden_files)), list(map(os.path.basename, survey.hidden_folders))


def survey_caches(checkout: Checkout, caches: list[str]) -> Survey:
    """Returns what lies in these tool caches, for a sandbox that can't replace them by empty folders."""
    scanner = _scanner_for(checkout.root, checkout.rules)
    survey = Survey(caches=list(caches))
    while folders := survey.pending_folders or survey.caches:
        folder = folders.pop()
        try:
            survey.extend(scanner.scan(checkout, folder).survey or Survey())
        except OSError:
            survey.hidden_folders.append(folder)
    return survey


def is_hidden_dependency(checkout: Checkout, path: str) -> bool:
    """Returns whether the policy would hide a dependency folder at this path from jobs."""
    return _scanner_for(checkout.root, checkout.rules).hides_folder(path)


class _CachedScan(NamedTuple):
    signature: int
    # None if its name rules that out.
    is_dependency: bool | None
    # None if the folder has no subfolder and no special path.
    survey: Survey | None


class _Walk(NamedTuple):
    scans: dict[str, _CachedScan]
    survey: Survey


class _FolderScanner:
    """Classifies the entries of one checkout's folders, and keeps each result until its folder changes."""

    def __init__(self, root: str, rules: Rules) -> None:
        self._root = root
        self._rules = _without_usable_excludes(rules)
        self._cache: dict[str, _CachedScan] = {}
        self._last_walk: _Walk | None = None

    def walk(self, checkout: Checkout) -> Survey:
        """Returns the survey of every folder. It is shared between callers, so it must not be changed."""
        last_walk = self._last_walk
        if last_walk and self._is_current(last_walk):
            return last_walk.survey
        survey = Survey(pending_folders=[""])
        scans = {}
        while survey.pending_folders:
            folder = survey.pending_folders.pop()
            try:
                scans[folder] = self.scan(checkout, folder)
            except OSError as error:
                scans[folder] = _CachedScan(TOO_RECENT, None, None)
                # A folder that can't be listed can't be checked, and a job could make it readable again.
                if not isinstance(error, FileNotFoundError | NotADirectoryError):
                    survey.hidden_folders.append(folder)
            if found := scans[folder].survey:
                survey.extend(found)
        self._last_walk = _Walk(scans, survey)
        return survey

    def _is_current(self, walk: _Walk) -> bool:
        """Returns whether no folder has changed since the walk. Every job asks this, so the loop is kept lean."""
        with suppress(OSError), open_folder(self._root, "") as root:
            for folder, scan in walk.scans.items():
                if metadata_hash(os.lstat(folder or ".", dir_fd=root)) != scan.signature:
                    return False
                if scan.is_dependency is not None and self._changed_kind(folder, scan):
                    return False
            return True
        return False

    def scan(self, checkout: Checkout, folder: str) -> _CachedScan:
        """Surveys a folder's direct entries."""
        current = signature(os.lstat(f"{self._root}/{folder}"))
        cached = self._cache.get(folder)
        if cached is None or current == TOO_RECENT or cached.signature != current or self._changed_kind(folder, cached):
            is_dependency = self._is_dependency(folder) if has_dependency_name(folder) else None
            survey = self._read_folder(checkout, folder, in_dependency=bool(is_dependency))
            cached = _CachedScan(current, is_dependency, survey if survey.path_count() else None)
            self._cache[folder] = cached
        return cached

    def _changed_kind(self, folder: str, cached: _CachedScan) -> bool:
        """A virtual environment is one only once its bin folder is filled, which its own signature does not show."""
        return cached.is_dependency is not None and cached.is_dependency != self._is_dependency(folder)

    def hides_folder(self, path: str) -> bool:
        return not is_safe_name(path) or self._rules.hides_folder(path)

    def _read_folder(self, checkout: Checkout, folder: str, *, in_dependency: bool) -> Survey:
        survey = Survey()
        in_read_only = self._is_in_read_only_folder(folder)
        with open_folder(self._root, folder) as handle, os.scandir(handle) as iterator:
            entries = list(iterator)
            # In the owner's checkout, a job could pass any folder off as an environment, to see what it hides.
            if checkout.draft and folder and are_environment_entries({entry.name for entry in entries}):
                in_dependency = True
            if in_dependency:
                survey.dependencies.append(folder)
            for entry in entries:
                path = join(folder, entry.name)
                if entry.is_symlink():
                    if not in_dependency and has_dependency_name(path):
                        survey.dependency_links.append(path)
                elif entry.name in VERSION_CONTROL:
                    survey.read_only.append(path)
                elif entry.is_dir(follow_symlinks=False):
                    self._add_folder(survey, path, entry, in_dependency=in_dependency, in_read_only=in_read_only)
                elif self._rules.denial(path) is not None or not entry.is_file():
                    survey.hidden_files.append(path)
                elif in_dependency:
                    continue
                elif _has_hard_links(entry) and not checkout.tree.is_ignored(path):
                    # The other link could be to any file. Ignored files are exempt: build tools link their output.
                    survey.hidden_files.append(path)
                elif entry.name.startswith(".") and not in_read_only and not self._rules.write(path):
                    survey.read_only.append(path)
                elif _BUILD_PRODUCT.search(path) and _BUILD_FOLDERS.isdisjoint(folder.split("/")):
                    survey.build_products.append(path)
        return survey

    def _add_folder(
        self, survey: Survey, path: str, entry: os.DirEntry[str], *, in_dependency: bool, in_read_only: bool
    ) -> None:
        if self.hides_folder(path):
            survey.hidden_folders.append(path)
        elif in_dependency:
            # Packages hold certificates and test keys that they need, so only the top level is checked.
            return
        elif self._is_dependency(path):
            survey.pending_folders.append(path)
        elif has_cache_name(entry.name):
            # Tools fail if they can't write their caches, so a job gets empty ones of its own.
            survey.caches.append(path)
        else:
            survey.pending_folders.append(path)
            if not in_read_only and self._is_read_only_folder(path):
                survey.read_only.append(path)

    def _is_dependency(self, folder: str) -> bool:
        return is_dependency_folder(self._root, folder)

    def _is_read_only_folder(self, folder: str) -> bool:
        """Returns whether this is a dot folder in which the policy would not allow writing an arbitrary file."""
        name = os.path.basename(folder)
        return name.startswith(".") and not self._rules.write(f"{folder}/any")

    def _is_in_read_only_folder(self, folder: str) -> bool:
        return any(map(self._is_read_only_folder, (*parents(folder), folder)))


_scanner_for = lru_cache(maxsize=8)(_FolderScanner)


def _without_usable_excludes(rules: Rules) -> Rules:
    """Returns the rules without the patterns that exclude dependency and build folders."""
    read = rules.document.read
    excludes = [
        pattern for pattern in read.exclude if pattern.removeprefix("**/").removesuffix("/**") not in _ALWAYS_USABLE
    ]
    document = rules.document.model_copy(update={"read": read.model_copy(update={"exclude": excludes})})
    return Rules(document, protected=rules.protected, awaits_consent=rules.awaits_consent)


def _has_hard_links(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.stat(follow_symlinks=False).st_nlink > 1
    except FileNotFoundError:
        return False
