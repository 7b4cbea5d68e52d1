"""What the index knows about one listing. Files that it has not seen as they are now are `unknown`, and get read."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from repos.checkout import Checkout
from repos.checkout.document import Document
from repos.index.analysis import Structure
from repos.index.builder import language_key
from repos.index.narrowing import Narrowing
from repos.index.reader import Reader, Unreadable, reader_of
from repos.index.requirements import Requirement

T = TypeVar("T")

_VIEWS_KEPT = 6


class View:
    """Its paths are unfiltered, apart from `unknown`: pass them through the checkout's `visible`."""

    def __init__(self, reader: Reader, checkout: Checkout) -> None:
        self.reader, self.listing, self._masks = reader, checkout.listing, checkout.rules.document.mask_secrets
        # For whatever callers derive from this view.
        self.derived: dict[Any, Any] = {}
        self.contents: Mapping[str, int]
        if checkout.commit:
            self.contents, self._paths = self._of_commit()
            self._outdated = self.listing.versions.keys() - self.contents.keys()
        else:
            files = reader.files(checkout.root)
            self.contents, self._paths = files.contents, files.paths
            self._outdated = {
                path for path, version in self.listing.versions.items() if files.signatures.get(path) != version
            }
        self.unknown = sorted(filter(checkout.rules.can_read, self._outdated - self.listing.oversized))

    def content_of(self, path: str) -> int | None:
        return self.contents.get(path) if path not in self._outdated and path in self.listing.versions else None

    def paths_of(self, contents: Iterable[int]) -> Iterator[str]:
        return (
            path for content in contents for path in self._paths.get(content, ()) if self.content_of(path) == content
        )

    def may_hold(self, needed: Requirement) -> set[str] | None:
        try:
            contents = Narrowing(self.reader).holding(needed)
        except Unreadable:
            return None
        if contents is None:
            return None
        # The index holds masked text only.
        contents |= set() if self._masks else self.reader.with_secrets
        # A newer version may have been indexed since this view was made, so ask for no more than that it once held it.
        return {*(path for content in contents for path in self._paths.get(content, ())), *self.unknown}

    def files_defining(self, name: str, *, substring: bool = False) -> set[str]:
        """Parsed files with a definition of this name, in any case; with `substring`, of a name that holds it."""
        condition = "instr(name, ?)" if substring else "name = ?"
        rows = self.reader.query(f"SELECT DISTINCT content FROM definitions WHERE {condition}", name.lower())
        return set(self.paths_of(content for (content,) in rows))

    def postings(self, term: str) -> list[tuple[int, list[int]]]:
        """For each count, the contents that hold the term that often."""
        sql = "SELECT term, json_group_array(doc) FROM postings WHERE term > ? AND term < ? GROUP BY term"
        rows = self.reader.query(sql, f"{term}_", f"{term}_a")
        return [(int(token.rpartition("_")[2]), json.loads(contents)) for token, contents in rows]

    def is_parsed(self, path: str) -> bool:
        return (content := self.content_of(path)) is not None and content not in self.reader.unparsed

    @cached_property
    def all_parsed(self) -> bool:
        return not self.reader.unparsed and not any(map(language_key, self.unknown))

    def structure(self, checkout: Checkout, path: str) -> Structure:
        """From the index, or else from the file. Raises OSError."""
        content = self.content_of(path)
        stored = _stored_structure(self.reader, content) if content is not None else None
        return stored or _structure_of(path, checkout.read_listed_bytes(path))

    def _of_commit(self) -> tuple[dict[str, int], dict[int, tuple[str, ...]]]:
        ids = {
            (blob, language): each
            for blob, language, each in self.reader.query("SELECT blob, language, id FROM contents")
        }
        self.reader.catch_up()
        contents, paths = {}, dict[int, tuple[str, ...]]()
        for path, blob in self.listing.versions.items():
            if content := ids.get((blob, language_key(path))):
                contents[path], paths[content] = content, (*paths.get(content, ()), path)
        return contents, paths


def view_of(checkout: Checkout) -> View:
    try:
        return _view(reader_of(checkout.tree.location), checkout)
    except Unreadable:
        return _view(reader_of(checkout.tree.location, empty=True), checkout)


def with_index_view(checkout: Checkout, work: Callable[[View], T]) -> T:
    """Does the work again without the index, if that turns out to be damaged."""
    try:
        return work(view_of(checkout))
    except Unreadable:
        return work(_view(reader_of(checkout.tree.location, empty=True), checkout))


def _view(reader: Reader, checkout: Checkout) -> View:
    listing, place = checkout.listing, (checkout.commit or checkout.root, checkout.rules)
    with reader.lock:
        state = (reader.version(), listing)
        known: tuple[Any, View] | None = reader.views.pop(place, None)
        reader.views[place] = known = known if known and known[0] == state else (state, View(reader, checkout))
        if len(reader.views) > _VIEWS_KEPT:
            del reader.views[next(iter(reader.views))]
        return known[1]


@lru_cache(maxsize=256)
def _stored_structure(reader: Reader, content: int) -> Structure | None:
    try:
        return next(
            (
                Structure.unpack(data)
                for (data,) in reader.query("SELECT data FROM structures WHERE content = ?", content)
            ),
            None,
        )
    except (zlib.error, ValueError, TypeError) as error:
        raise reader.give_up() from error


@lru_cache(maxsize=64)
def _structure_of(path: str, data: bytes) -> Structure:
    return Structure.of(Document(path, data, masked=True))
