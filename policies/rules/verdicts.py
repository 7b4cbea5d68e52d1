"""A policy compiled into verdicts on paths."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from policies.base.paths import fold, is_valid, is_within, nfc
from policies.rules import denylist
from policies.rules.document import PolicyDocument
from policies.rules.patterns import PatternSet


@dataclass(frozen=True, slots=True)
class Verdict:
    allowed: bool
    reason: str

    def __bool__(self) -> bool:
        return self.allowed


NOT_A_PLAIN_FILE = Verdict(False, "links and special files are never read")
IGNORED = Verdict(False, "Git ignores it, and it is not tracked")


@lru_cache(maxsize=4096)
def _deny(reason: str) -> Verdict:
    return Verdict(False, reason)


@lru_cache(maxsize=4096)
def _allow(reason: str) -> Verdict:
    return Verdict(True, reason)


class Rules:
    """`protected` names our own state, where that lies inside the checkout."""

    def __init__(self, document: PolicyDocument, *, protected: tuple[str, ...] = ()) -> None:
        self.document = document
        self.digest = document.digest
        self.limits = document.limits
        self.protected = protected
        self._protected = tuple(map(fold, protected))
        self._exceptions = frozenset(map(nfc, document.secret_exceptions))
        self._read = PatternSet(document.read.include)
        self._read_excludes = PatternSet(document.read.exclude, denies=True)
        self._excluded_folders = PatternSet((p.removesuffix("/**") for p in document.read.exclude), denies=True)
        self._write = PatternSet(document.write.include)
        self._write_excludes = PatternSet(document.write.exclude, denies=True)
        self._create = PatternSet(document.create.paths)
        self._dotfiles = PatternSet([*document.dotfiles, *document.secret_exceptions])
        self.can_read: Callable[[str], bool] = lru_cache(maxsize=1 << 18)(lambda path: self.read(path).allowed)

    @property
    def writes_anything(self) -> bool:
        return bool(self.document.write.include)

    def denial(self, path: str) -> Verdict | None:
        """A rule that forbids the path outright, as against the lack of one that admits it."""
        if (denied := self._denied_place(path)) is not None:
            return denied
        if denylist.is_secret_file(path) and nfc(path) not in self._exceptions:
            return _deny("built-in denial: files of this name hold secrets")
        if pattern := self._read_excludes.match(path):
            return _deny(f"read.exclude has {pattern}")
        return None

    def hides_folder(self, folder: str) -> bool:
        """Whether a denial covers everything in the folder."""
        return self._denied_place(folder) is not None or self._excluded_folders.match(folder) is not None

    def read(self, path: str, *, ignored: bool = False) -> Verdict:
        if (denied := self.denial(path)) is not None:
            return denied
        if ignored:
            return IGNORED
        if "/." in f"/{path}" and not self._dotfiles.match(path):
            return _deny("it has a dot component, and no dotfiles pattern admits it")
        if pattern := self._read.match(path):
            return _allow(f"read.include has {pattern}")
        return _deny("no read.include pattern matches")

    def write(self, path: str, *, ignored: bool = False) -> Verdict:
        if not (readable := self.read(path, ignored=ignored)):
            return readable
        if pattern := self._write_excludes.match(path):
            return _deny(f"write.exclude has {pattern}")
        if pattern := self._write.match(path):
            return _allow(f"write.include has {pattern}")
        return _deny("no write.include pattern matches")

    def create(self, path: str, *, ignored: bool = False) -> Verdict:
        if not (writable := self.write(path, ignored=ignored)):
            return writable
        if pattern := self._create.match(path):
            return _allow(f"create.paths has {pattern}")
        create = self.document.create
        folder = next((each for each in create.directories if nfc(path).startswith(nfc(each) + "/")), None)
        if folder is None:
            return _deny("neither create.paths nor create.directories covers it")
        if fold(posixpath.splitext(path)[1]) not in map(fold, create.extensions):
            return _deny(f"create.extensions allows only {', '.join(create.extensions)}")
        return _allow(f"create.directories has {folder}")

    def _denied_place(self, path: str) -> Verdict | None:
        if not is_valid(path):
            return _deny("it is not a valid path")
        if folder := denylist.denied_folder(path):
            return _deny(f"built-in denial: {folder}")
        if any(is_within(fold(path), own) for own in self._protected):
            return _deny("it is repomcp's own state")
        return None
