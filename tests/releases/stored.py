"""Saves a used state folder as text, and restores it beside a new copy of its checkout."""

import json
import shutil
import sqlite3
from contextlib import closing

from tests.support.checkouts import Repo

COMMITTED_FILES = {"a.py": "one\n", "private/b.py": "hidden\n"}
# What the model's edit and its job then wrote.
CHANGED_FILES = {"a.py": "two\n", "made.txt": "made\n"}
_CHECKOUT_PATH_COLUMNS = ("path", "given_path", "root", "git_dir", "common_dir")


def save_state(state, target):
    """Copies the files of a state folder to `target`, with the database as an SQL dump."""
    for name in ("journal", "jobs", "runs", "bridges"):
        shutil.copytree(state / name, target / name, ignore=shutil.ignore_patterns("lock"))
    shutil.copy(state / "keys.json", target)
    with closing(sqlite3.connect(state / "repomcp.sqlite3")) as database:
        (target / "database.sql").write_text("\n".join(database.iterdump()) + "\n")


def saved_facts(release):
    """Returns what the release recorded about its state folder, for a later release to compare with."""
    return json.loads((release / "facts.json").read_text())


def restore_state(release, folder):
    """Recreates a release's state folder and checkout in `folder`, and returns both.

    In the database, only the columns that hold the checkout's path are changed.
    """
    repo = Repo.create(folder / "project", COMMITTED_FILES)
    repo.write(CHANGED_FILES)
    state = folder.resolve() / "old state"
    shutil.copytree(release / "state", state)
    with closing(sqlite3.connect(state / "repomcp.sqlite3")) as database, database:
        database.executescript((state / "database.sql").read_text())
        _move_checkout(database, saved_facts(release)["checkout"], str(repo.path))
    return state, repo


def _move_checkout(database, old_path, new_path):
    columns = database.execute("SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c").fetchall()
    for table, column in columns:
        if column in _CHECKOUT_PATH_COLUMNS:
            database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", [old_path, new_path])
