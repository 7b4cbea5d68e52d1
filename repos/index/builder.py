"""Adds files to an index. Needs no Django, so a large batch can run in a small process of its own."""

import gc
import json
import os
import sqlite3
import sys
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from policies.refusal import Refusal
from policies.rules.document import MIB
from repos.checkout.document import Document
from repos.git.location import Location
from repos.git.objects import Objects, blob_id
from repos.git.program import Git
from repos.index.analysis import Structure, Vocabulary
from repos.index.store import SLICE_BITS, Store
from repos.parsing.languages import language_of
from repos.parsing.outline import without_sigil
from repos.system.handles import read_file
from repos.system.listing import MAX_READ_BYTES
from repos.system.signature import TOO_RECENT, signature

_BATCH_BYTES = 12 * MIB
_BATCH_FILES = 1000
# Trigrams of one word lie in one slice, so slicing keeps a huge file from matching every search.
_SLICE_WORDS = 1500
_TEXTS = "(rowid, text) SELECT CAST(key AS INTEGER), value FROM json_each(?)"
_NAMES = "(content, name) SELECT file.key, name.value FROM json_each(?) AS file, json_each(file.value) AS name"
_RELEASE_SPACE = "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)"


@dataclass(frozen=True)
class IndexBuildSpec:
    """Paths in the working tree, or with `blobs`, in a commit. With `parse`, definitions are indexed too."""

    folder: str
    location: list[str]
    paths: list[str]
    blobs: list[str]
    gone: list[str]
    parse: bool


@dataclass
class _Rows:
    contents: list[tuple[Any, ...]] = field(default_factory=list)
    files: list[tuple[Any, ...]] = field(default_factory=list)
    structures: list[tuple[int, bytes]] = field(default_factory=list)
    definitions: dict[int, list[str]] = field(default_factory=dict)
    grams: dict[int, str] = field(default_factory=dict)
    terms: dict[int, str] = field(default_factory=dict)
    size: int = 0
    seen: int = 0


def language_key(path: str) -> str:
    return language.extensions.split()[0] if (language := language_of(path)) else ""


def build(order: IndexBuildSpec) -> None:
    """Call it with the store's lock held."""
    store = Store(Path(order.folder))
    database = store.progress().database or store.create()
    try:
        with store.unsealed(database) as connection:
            _Builder(order, store, connection).run()
    except sqlite3.DatabaseError:
        store.discard(database)
        raise


class _Builder:
    def __init__(self, order: IndexBuildSpec, store: Store, connection: sqlite3.Connection) -> None:
        self._order, self._store, self._connection = order, store, connection
        self._location = Location(*order.location)
        self._git = Git(self._location)
        self._hash = self._git.config().get("extensions.objectformat", "sha1")
        with connection:
            connection.execute("INSERT OR IGNORE INTO roots (path) VALUES (?)", [self._location.root])
            [(self._root,)] = connection.execute("SELECT id FROM roots WHERE path = ?", [self._location.root])
            connection.executemany(
                "DELETE FROM files WHERE root = ? AND path = ?", [(self._root, p) for p in order.gone]
            )
        [(self._last_id,)] = connection.execute("SELECT coalesce(max(id), 0) FROM contents")
        self._added: dict[tuple[str, str], int] = {}

    def run(self) -> None:
        # SQLite works without the interpreter's lock, so one batch is written while the next is analysed.
        with ThreadPoolExecutor(1) as writer, closing(self._store.connect(self._store.progress().database)) as reader:
            writing: Future[None] | None = None
            for rows in self._batches(reader):
                if writing:
                    writing.result()
                writing = writer.submit(self._write, rows)
            if writing:
                writing.result()
        if len(self._added) > _BATCH_FILES:
            self._compact()

    def _compact(self) -> None:
        """A query's cost grows with the number of segments, so a large build leaves one."""
        for table in ("terms", "grams"):
            self._connection.executescript(f"INSERT INTO {table} ({table}) VALUES ('optimize'); {_RELEASE_SPACE}")

    def _batches(self, reader: sqlite3.Connection) -> Iterator[_Rows]:
        rows, objects, order = _Rows(), Objects(self._git), self._order
        for number, path in enumerate(order.paths):
            try:
                if order.blobs:
                    data, version = objects.read(order.blobs[number], MAX_READ_BYTES), TOO_RECENT
                else:
                    # Settled as of before the read, so that any later write must change the signature.
                    before = time.time_ns()
                    data, status = read_file(self._location.root, path, MAX_READ_BYTES)
                    version = signature(status, now=before)
            except (OSError, Refusal):
                continue
            if order.blobs or version != TOO_RECENT:
                content = self._content(reader, rows, path, data)
                rows.files += [] if order.blobs else [(self._root, path, version, content)]
            if rows.size > _BATCH_BYTES or len(rows.files) >= _BATCH_FILES:
                rows.seen = number + 1
                yield rows
                rows = _Rows()
        rows.seen = len(order.paths)
        yield rows

    def _content(self, reader: sqlite3.Connection, rows: _Rows, path: str, data: bytes) -> int:
        key = (blob_id(data, self._hash), language_key(path))
        if known := self._added.get(key):
            return known
        for (known,) in reader.execute("SELECT id FROM contents WHERE blob = ? AND language = ?", key):
            return int(known)
        content = self._added[key] = self._last_id = self._last_id + 1
        document = Document(path, data, masked=True)
        vocabulary, parsed = Vocabulary(document), self._order.parse and bool(key[1])
        rows.size += len(data)
        rows.contents.append((content, *key, vocabulary.length, bool(document.secrets), parsed))
        words = list(vocabulary.words)
        rows.terms[content] = vocabulary.tokens()
        step = max(_SLICE_WORDS, (len(words) >> SLICE_BITS) + 1)
        for number, start in enumerate(range(0, len(words), step)):
            rows.grams[content << SLICE_BITS | number] = b" ".join(words[start : start + step]).lower().decode()
        if parsed:
            structure = Structure.of(document)
            rows.structures.append((content, structure.pack()))
            rows.definitions[content] = list({without_sigil(symbol.name).lower() for symbol in structure.symbols})
        return int(content)

    def _write(self, rows: _Rows) -> None:
        with self._connection as connection:
            connection.executemany("INSERT INTO contents VALUES (?, ?, ?, ?, ?, ?)", rows.contents)
            connection.executemany("INSERT INTO structures VALUES (?, ?)", rows.structures)
            _insert_at_once(connection, "definitions", _NAMES, rows.definitions)
            _insert_at_once(connection, "grams", _TEXTS, rows.grams)
            _insert_at_once(connection, "terms", _TEXTS, rows.terms)
            connection.executemany(
                "REPLACE INTO files (root, path, signature, content) VALUES (?, ?, ?, ?)", rows.files
            )
        self._store.report(done=rows.seen, total=len(self._order.paths))


def _insert_at_once(connection: sqlite3.Connection, table: str, selection: str, rows: dict[int, Any]) -> None:
    """One statement, so that this thread need not win the interpreter's lock back for each row."""
    connection.execute(f"INSERT INTO {table} {selection}", [json.dumps(rows)])


if __name__ == "__main__":
    os.nice(10)
    # Nothing here makes cycles, and each collection would walk the caches.
    gc.disable()
    sys.setswitchinterval(0.0005)
    try:
        build(IndexBuildSpec(**json.load(sys.stdin)))
    except (sqlite3.DatabaseError, OSError, Refusal) as error:
        sys.exit(str(error))
