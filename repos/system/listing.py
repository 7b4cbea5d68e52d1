"""The files of a working tree or a commit at one moment, before any policy applies."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from policies.base.paths import nfc
from policies.rules.document import MIB

MAX_READ_BYTES = 64 * MIB


class PathList:
    """Sorted paths."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.all = sorted(paths)

    def beneath(self, folder: str) -> list[str]:
        if not folder:
            return self.all
        # "0" is the character after the slash.
        return self.all[bisect_left(self.all, folder + "/") : bisect_left(self.all, folder + "0")]

    def containing(self, text: str) -> Iterator[str]:
        """In order, the paths that hold this text, and any whose Unicode form could hide it."""
        if not text or not text.isascii():
            yield from self.all
            return
        joined = self._joined
        found = joined.find(text)
        while found != -1:
            start, end = joined.rfind("\n", 0, found) + 1, joined.find("\n", found)
            yield joined[start:end]
            found = joined.find(text, end)

    @cached_property
    def by_nfc(self) -> dict[str, str]:
        return {nfc(path): path for path in self.all if not path.isascii()}

    @cached_property
    def _joined(self) -> str:
        return "\n".join(self.all) + "\n"


@dataclass(frozen=True, eq=False)
class Listing:
    """A new object whenever anything changes, so its identity can key a cache."""

    paths: PathList
    # A file's signature in a working tree, or its blob's id in a commit.
    versions: Mapping[str, int] | Mapping[str, str]
    oversized: frozenset[str] = frozenset()
    # Links and special files, which are never served, with their signatures.
    others: Mapping[str, int] = field(default_factory=dict, repr=False)
    nested_repositories: tuple[str, ...] = ()
    unlisted_folders: tuple[str, ...] = field(default=(), repr=False)
