"""An index's folder: its database, its lock, and the note that says how far it has got."""

import json
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from repos.system.durable import write_durably
from repos.system.locking import wait_for_lock

# Raise it when the schema or the analysis changes. An index of another format is built again.
FORMAT = 3
# A row of `grams` is one slice of a content's vocabulary, numbered in this many bits.
SLICE_BITS = 12

_SCHEMA = """
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
CREATE TABLE contents (
    id INTEGER PRIMARY KEY, blob TEXT NOT NULL, language TEXT NOT NULL,
    length INTEGER NOT NULL, has_secrets INTEGER NOT NULL, parsed INTEGER NOT NULL, UNIQUE (blob, language)
);
CREATE TABLE files (
    turn INTEGER PRIMARY KEY AUTOINCREMENT, root INTEGER NOT NULL, path TEXT NOT NULL,
    signature INTEGER NOT NULL, content INTEGER NOT NULL, UNIQUE (root, path)
);
CREATE TABLE roots (id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE);
CREATE TABLE structures (content INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE definitions (name TEXT NOT NULL, content INTEGER NOT NULL, PRIMARY KEY (name, content)) WITHOUT ROWID;
CREATE VIRTUAL TABLE grams USING fts5(
    text, tokenize = 'trigram case_sensitive 1', content = '', detail = none, columnsize = 0
);
-- A row holds each term as term_count, for ranking, and each word of letters as it is, for phrases.
CREATE VIRTUAL TABLE terms USING fts5(
    text, tokenize = "ascii tokenchars '_'", content = '', detail = none, columnsize = 0
);
CREATE VIRTUAL TABLE postings USING fts5vocab(terms, instance);
INSERT INTO grams (grams, rank) VALUES ('hashsize', 16777216);
INSERT INTO grams (grams, rank) VALUES ('automerge', 12);
INSERT INTO terms (terms, rank) VALUES ('automerge', 12);
INSERT INTO terms (terms, rank) VALUES ('hashsize', 16777216);
"""


@dataclass(frozen=True)
class Progress:
    # Each database has a name of its own, so that a reader of the last one never meets this one's log.
    database: str = ""
    format: int = FORMAT
    ready: bool = False
    done: int = 0
    total: int = 0
    # The database's stamp when we last finished writing. SQLite misses some damage, so any other write voids it.
    seal: int = 0


@dataclass(frozen=True)
class Store:
    folder: Path

    def progress(self) -> Progress:
        try:
            progress = self._noted()
            stamp = self._stamp(progress.database)
            # A writer takes the seal off first, so look again.
            whole = progress.seal in (0, stamp) or self._noted() != progress
        except (OSError, ValueError, TypeError):
            return Progress()
        return progress if whole and progress.format == FORMAT and progress.database else Progress()

    @contextmanager
    def unsealed(self, database: str) -> Iterator[sqlite3.Connection]:
        """A connection to write with. Call it with the lock held."""
        self.report(seal=0)
        with closing(self.connect(database)) as connection:
            yield connection
            [(busy, _, _)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.report(seal=0 if busy else self._stamp(database))

    def report(self, **changes: bool | int) -> None:
        self._note(replace(self.progress(), **changes))  # type: ignore[arg-type]

    def state(self) -> str:
        if self.progress().ready:
            return "ready"
        if not self.folder.exists():
            return "none"
        with self.writing(0) as free:
            return "none" if free else "building"

    def describe(self) -> str:
        state, progress = self.state(), self.progress()
        return f"building, {progress.done:,} of {progress.total:,} files" if state == "building" else state

    @contextmanager
    def writing(self, patience_s: float) -> Iterator[bool]:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.folder / "lock").open("a") as lock:
            yield wait_for_lock(lock.fileno(), patience_s)

    def connect(self, database: str) -> sqlite3.Connection:
        uri = f"{(self.folder / database).as_uri()}?mode=rw"
        connection = sqlite3.connect(uri, uri=True, timeout=30, check_same_thread=False)
        connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4194304")
        return connection

    def create(self) -> str:
        self.discard()
        database = f"index-{secrets.token_hex(4)}.sqlite3"
        with closing(sqlite3.connect(self.folder / database)) as connection:
            connection.executescript(_SCHEMA)
        self._note(Progress(database))
        return database

    def discard(self, database: str = "index-") -> None:
        for path in self.folder.glob(f"{database}*"):
            path.unlink(missing_ok=True)

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.glob("index-*"))

    def _stamp(self, database: str) -> int:
        status, logged = (self.folder / database).stat(), 0
        with suppress(FileNotFoundError):
            logged = (self.folder / f"{database}-wal").stat().st_size
        return hash((status.st_size, status.st_mtime_ns, logged)) | 1

    def _noted(self) -> Progress:
        return Progress(**json.loads((self.folder / "progress.json").read_bytes()))

    def _note(self, progress: Progress) -> None:
        write_durably(self.folder / "progress.json", json.dumps(asdict(progress)).encode(), sync=False)
