"""A state folder with some of everything in it, kept as text, and brought back beside a new copy of its checkout."""

import json
import shutil
import sqlite3
from contextlib import closing

from tests.support.checkouts import Repo

FILES = {"a.py": "one\n", "private/b.py": "hidden\n"}
# The checkout after the model's edit and the job's write.
CHANGED = {"a.py": "two\n", "made.txt": "made\n"}
_PLACES = ("path", "given_path", "root", "git_dir", "common_dir")


def keep(state, target):
    for name in ("journal", "jobs", "runs", "bridges"):
        shutil.copytree(state / name, target / name, ignore=shutil.ignore_patterns("lock"))
    shutil.copy(state / "keys.json", target)
    with closing(sqlite3.connect(state / "repomcp.sqlite3")) as database:
        (target / "database.sql").write_text("\n".join(database.iterdump()) + "\n")


def bring_back(release, folder):
    """The state folder and the checkout. Only the columns that say where the checkout is are changed."""
    state, repo = folder.resolve() / "old state", Repo.create(folder / "project", FILES)
    repo.write(CHANGED)
    shutil.copytree(release / "state", state)
    was = json.loads((release / "facts.json").read_text())["checkout"]
    with closing(sqlite3.connect(state / "repomcp.sqlite3")) as database, database:
        database.executescript((state / "database.sql").read_text())
        columns = database.execute("SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c").fetchall()
        for table, column in (each for each in columns if each[1] in _PLACES):
            database.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", [was, str(repo.path)])
    return state, repo
