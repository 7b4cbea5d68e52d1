"""This process's connection to one repository's index, with its tables of files kept in memory."""

import sqlite3
import threading
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from django.conf import settings

from repos.git.location import Location
from repos.index.store import Store
from repos.system.edit_lock import checkout_key


class Unreadable(Exception):
    """The index is gone or damaged. It has been thrown away, and the answer must come from the files."""


@dataclass
class Files:
    """One root's files as the index last saw them. A path that has since gone does no harm."""

    turn: int = 0
    signatures: dict[str, int] = field(default_factory=dict)
    contents: dict[str, int] = field(default_factory=dict)
    paths: dict[int, tuple[str, ...]] = field(default_factory=dict)


class Reader:
    """For one database. When that is replaced, so is the reader."""

    def __init__(self, store: Store, database: str) -> None:
        self.store, self.database = store, database
        self.lock = threading.RLock()
        self.views: dict[Any, Any] = {}
        # By content's id.
        self.lengths = [0]
        self.with_secrets: set[int] = set()
        self.unparsed: set[int] = set()
        self._roots: dict[str, Files] = {}
        self._connection: sqlite3.Connection | None = None

    def query(self, sql: str, *parameters: object) -> list[Any]:
        if not self.database:
            return []
        with self.lock:
            try:
                self._connection = self._connection or self.store.connect(self.database)
                return self._connection.execute(sql, parameters).fetchall()
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                raise self.give_up() from error

    def give_up(self) -> Unreadable:
        self.store.discard(self.database)
        return Unreadable()

    def version(self) -> int:
        return next((int(number) for (number,) in self.query("PRAGMA data_version")), 0)

    def files(self, root: str) -> Files:
        files = self._roots.setdefault(root, Files())
        news = "SELECT turn, files.path, signature, content FROM files NOT INDEXED CROSS JOIN roots ON roots.id = root"
        for turn, path, version, content in self.query(f"{news} WHERE turn > ? AND roots.path = ?", files.turn, root):
            files.turn, files.signatures[path], files.contents[path] = max(files.turn, turn), version, content
            if path not in (holders := files.paths.get(content, ())):
                files.paths[content] = (*holders, path)
        self.catch_up()
        return files

    def catch_up(self) -> None:
        news = "SELECT id, length, has_secrets, language != '' AND NOT parsed FROM contents WHERE id >= ? ORDER BY id"
        for content, length, has_secrets, unparsed in self.query(news, len(self.lengths)):
            if content != len(self.lengths):
                raise self.give_up()
            self.lengths.append(length)
            self.with_secrets.update([content] * has_secrets)
            self.unparsed.update([content] * unparsed)


def indexes_folder() -> Path:
    return Path(settings.STATE_DIR) / "indexes"


def store_of(location: Location) -> Store:
    return Store(indexes_folder() / checkout_key(location.common_dir))


def reader_of(location: Location, *, empty: bool = False) -> Reader:
    store = store_of(location)
    slot, database = _slot(store), "" if empty else store.progress().database
    if not slot or slot[0].database != database:
        slot[:] = [Reader(store, database)]
    return slot[0]


@lru_cache(maxsize=24)
def _slot(store: Store) -> list[Reader]:
    return []
