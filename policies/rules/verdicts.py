"""Decides whether a policy allows a path to be read, written or created, and gives the reason."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from policies.base.paths import fold, has_dot_component, is_valid, is_within, nfc
from policies.rules import denylist
from policies.rules.document import ALL_DOT_PATHS, Network, PolicyDocument
from policies.rules.libraries import LibraryFolder, is_library_path
from policies.rules.patterns import PatternSet

_CACHED_VERDICTS = 4096
_CACHED_PATHS = 2**18
_UNLISTED_DOT_PATH = "it has a dot component, and no dotfiles pattern allows it"
_READ_ONLY_DOT_PATH = "dot_paths names it only for reading"


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether a policy allows an action on a path, and the reason. It is truthy if the action is allowed."""

    allowed: bool
    reason: str
    # Whether this is a denial that no policy can lift.
    is_built_in: bool = False

    def __bool__(self) -> bool:
        return self.allowed

    @property
    def is_for_dot_path(self) -> bool:
        """Whether the path is denied only for being a dot path, so that a client may ask for it."""
        return self.reason in (_UNLISTED_DOT_PATH, _READ_ONLY_DOT_PATH, f"write.exclude has {ALL_DOT_PATHS}")


NOT_A_PLAIN_FILE = Verdict(
    False, "special files, hard links and links that lead outside are never read", is_built_in=True
)
IGNORED = Verdict(False, "Git ignores it, and it is not tracked", is_built_in=True)
LIBRARY_IS_READ_ONLY = Verdict(False, "installed libraries are never changed", is_built_in=True)
_IN_LIBRARY = Verdict(False, "it lies among installed libraries, which are not the project's files", is_built_in=True)
_LIBRARY_CACHE = Verdict(False, "it is a tool's cache, and no library's source", is_built_in=True)
_LIBRARIES_OFF = Verdict(False, "it lies among installed libraries, and dependencies is false")
_NOT_AGREED = Verdict(False, "it lies among installed libraries, which you have yet to allow on the repository's page")


@lru_cache(maxsize=_CACHED_VERDICTS)
def _deny(reason: str, *, is_built_in: bool = False) -> Verdict:
    return Verdict(False, reason, is_built_in)


@lru_cache(maxsize=_CACHED_VERDICTS)
def _allow(reason: str) -> Verdict:
    return Verdict(True, reason)


class Rules:
    """Applies one policy to paths, without touching the disk. A denial always wins.

    `protected` lists the paths of repomcp's own state that are inside the checkout; they are always denied.
    With `awaits_consent`, installed libraries get no treatment of their own, as in release 0.1.0.
    The methods' `ignored` argument says that Git ignores the path and does not track it.
    """

    def __init__(
        self, document: PolicyDocument, *, protected: tuple[str, ...] = (), awaits_consent: bool = False
    ) -> None:
        self.document = document
        self.awaits_consent = awaits_consent
        self.serves_libraries = document.dependencies and not awaits_consent
        # Remembering a host changes nothing about paths, so drafts need not be rebuilt for it.
        digest = document.model_copy(update={"network": Network()}).digest
        self.digest = f"{digest} without consent" if awaits_consent else digest
        self.limits = document.limits
        self.protected = protected
        self._folded_protected = tuple(map(fold, protected))
        self._secret_exceptions = frozenset(map(nfc, document.secret_exceptions))
        self._read_includes = PatternSet(document.read.include)
        self._read_excludes = PatternSet(document.read.exclude, denies=True)
        folder_patterns = [pattern.removesuffix("/**") for pattern in document.read.exclude]
        self._excluded_folders = PatternSet(folder_patterns, denies=True)
        self._write_includes = PatternSet(document.write.include)
        self._write_excludes = PatternSet(document.write.exclude, denies=True)
        self._create_paths = PatternSet(document.create.paths)
        self._dotfiles = PatternSet([*document.dotfiles, *document.secret_exceptions])
        self._writable_dot_paths = frozenset(map(nfc, document.dot_paths.write))
        self._dot_paths = self._writable_dot_paths.union(map(nfc, document.dot_paths.read))
        other_excludes = [pattern for pattern in document.write.exclude if pattern != ALL_DOT_PATHS]
        self._dot_path_excludes = PatternSet(other_excludes, denies=True)
        # A cached form of `read`, for filtering whole listings.
        self.can_read: Callable[[str], bool] = lru_cache(maxsize=_CACHED_PATHS)(self._is_readable)

    @property
    def writes_anything(self) -> bool:
        return bool(self.document.write.include)

    def denial(self, path: str) -> Verdict | None:
        """Returns the verdict of a built-in denial or `read.exclude` pattern that covers the path, or else None.

        None does not mean that the path is readable: `read` decides that.
        """
        if (denied := self._built_in_denial(path)) is not None:
            return denied
        if denylist.is_secret_file(path) and nfc(path) not in self._secret_exceptions:
            may_be_excepted = fold(path).endswith(denylist.EXAMPLE_SUFFIXES)
            return _deny("built-in denial: files of this name hold secrets", is_built_in=not may_be_excepted)
        if pattern := self._read_excludes.match(path):
            return _deny(f"read.exclude has {pattern}")
        return None

    def is_excluded(self, path: str) -> bool:
        """Returns whether the owner's own `read.exclude` covers the path, whatever else denies it."""
        return self._read_excludes.match(path) is not None

    def hides_folder(self, folder: str) -> bool:
        """Returns whether a built-in denial or a `read.exclude` pattern covers the folder and everything in it."""
        return self._built_in_denial(folder) is not None or self._excluded_folders.match(folder) is not None

    def read(self, path: str, *, ignored: bool = False) -> Verdict:
        """Decides whether the path may be read as one of the project's own files, which are listed and indexed."""
        if (denied := self.denial(path)) is not None:
            return denied
        if ignored:
            return IGNORED
        if not self.awaits_consent and is_library_path(path):
            return _IN_LIBRARY
        if self._dot_paths and nfc(path) in self._dot_paths:
            return _allow("dot_paths names it")
        return self._read_by_patterns(path)

    def read_library(self, path: str, library: LibraryFolder) -> Verdict:
        """Decides whether a path in a folder of installed libraries may be read."""
        # An exclude of node_modules/name must also cover the place where pnpm really keeps that package.
        for name in dict.fromkeys([path, library.usual_name(path)]):
            if (denied := self.denial(name)) is not None:
                return denied
        if not self.serves_libraries:
            return _LIBRARIES_OFF
        if library.is_cache(path):
            return _LIBRARY_CACHE
        if library.is_dot_path(path) and not self._dotfiles.match(path):
            return _deny(_UNLISTED_DOT_PATH)
        if self._read_includes.match(path) or self._read_includes.match(library.usual_name(path)):
            return _allow("it is an installed library's source, and dependencies is true")
        return _deny("no read.include pattern matches")

    def why_ignored(self, path: str) -> Verdict:
        """Returns the verdict on a path that Git ignores, and that is not served as a library's."""
        return _NOT_AGREED if self.awaits_consent and is_library_path(path) else IGNORED

    def write(self, path: str, *, ignored: bool = False) -> Verdict:
        """Decides whether the path may be changed. It must also be readable."""
        readable = self.read(path, ignored=ignored)
        if not readable:
            return readable
        if self.writes_anything and nfc(path) in self._writable_dot_paths:
            pattern = self._dot_path_excludes.match(path)
            return _deny(f"write.exclude has {pattern}") if pattern else _allow("dot_paths.write names it")
        if nfc(path) in self._dot_paths and not self._read_by_patterns(path):
            return _deny(_READ_ONLY_DOT_PATH)
        if pattern := self._write_excludes.match(path):
            return _deny(f"write.exclude has {pattern}")
        if pattern := self._write_includes.match(path):
            return _allow(f"write.include has {pattern}")
        return _deny("no write.include pattern matches")

    def create(self, path: str, *, ignored: bool = False) -> Verdict:
        """Decides whether a file may be created at the path. It must also be writable."""
        writable = self.write(path, ignored=ignored)
        if not writable or nfc(path) in self._writable_dot_paths:
            return writable
        if pattern := self._create_paths.match(path):
            return _allow(f"create.paths has {pattern}")
        return self._create_in_directories(path)

    def _read_by_patterns(self, path: str) -> Verdict:
        if has_dot_component(path) and not self._dotfiles.match(path):
            return _deny(_UNLISTED_DOT_PATH)
        if pattern := self._read_includes.match(path):
            return _allow(f"read.include has {pattern}")
        return _deny("no read.include pattern matches")

    def _is_readable(self, path: str) -> bool:
        return self.read(path).allowed

    def _create_in_directories(self, path: str) -> Verdict:
        create = self.document.create
        folder = next((folder for folder in create.directories if nfc(path).startswith(nfc(folder) + "/")), None)
        if folder is None:
            return _deny("neither create.paths nor create.directories covers it")
        _, extension = posixpath.splitext(path)
        if fold(extension) not in map(fold, create.extensions):
            return _deny(f"create.extensions allows only {', '.join(create.extensions)}")
        return _allow(f"create.directories has {folder}")

    def _built_in_denial(self, path: str) -> Verdict | None:
        """Returns the denial, if any, that no policy can lift and that applies to files and folders alike."""
        if not is_valid(path):
            return _deny("it is not a valid path", is_built_in=True)
        if folder := denylist.denied_folder(path):
            return _deny(f"built-in denial: {folder}", is_built_in=True)
        if any(is_within(fold(path), folder) for folder in self._folded_protected):
            return _deny("it is repomcp's own state", is_built_in=True)
        return None
