"""Saves a used state folder with its database as SQL, and restores it beside a new copy of its checkout."""

import json
import os
import shutil
import sqlite3
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path

import psycopg

from tests.support import state as test_state
from tests.support.checkouts import Repo
from tests.support.postgres import ON_POSTGRES

COMMITTED_FILES = {"a.py": "one\n", "private/b.py": "hidden\n"}
# What the model's edit and its job then wrote.
CHANGED_FILES = {"a.py": "two\n", "made.txt": "made\n"}
_PATH_COLUMNS = ("path", "given_path", "root", "git_dir", "common_dir", "source_root", "source_git_dir")
# A draft borrows its checkout's Git objects, so they are kept together. Git can't commit a nested .git as files.
_DRAFTS_ARCHIVE = "drafts.tar.gz"
_ARCHIVED = ("project", "state/drafts", "state-drafts")


def snapshot_folder(release):
    """Returns the folder of what the release stored with the database that the tests now run on."""
    return release / "postgresql" if ON_POSTGRES else release


def save_state(state, facts, release):
    """Copies a state folder, its drafts and their checkout, which lies beside it, into the release's folder."""
    target = snapshot_folder(release)
    for name in ("journal", "jobs", "runs", "bridges"):
        shutil.copytree(state / name, target / "state" / name, ignore=shutil.ignore_patterns("lock"))
    shutil.copy(state / "keys.json", target / "state")
    (target / "state/database.sql").write_text("\n".join(_dump(state)) + "\n")
    (target / "facts.json").write_text(json.dumps(facts) + "\n")
    with tarfile.open(target / _DRAFTS_ARCHIVE, "w:gz") as archive:
        for name in _ARCHIVED:
            archive.add(state.parent / name, name, filter=_without_owner_or_hooks)


def saved_facts(release):
    """Returns what the release recorded about its state folder, for a later release to compare with."""
    return json.loads((snapshot_folder(release) / "facts.json").read_text())


def restore_state(release, folder):
    """Recreates a release's state folder and checkout in `folder`, and returns both.

    Nothing is changed but the paths of the checkout and the drafts.
    """
    saved = snapshot_folder(release)
    old_folder = os.path.dirname(saved_facts(release)["checkout"])
    folder = folder.resolve() / "old install"
    state = folder / "state"
    repo = Repo(folder / "project")
    if (saved / _DRAFTS_ARCHIVE).exists():
        _unpack_drafts(saved / _DRAFTS_ARCHIVE, old_folder, folder)
    else:
        Repo.create(repo.path, COMMITTED_FILES).write(CHANGED_FILES)
    shutil.copytree(saved / "state", state, dirs_exist_ok=True)
    load = _load_postgres if ON_POSTGRES else _load_sqlite
    load(state, old_folder, str(folder))
    return state, repo


def _dump(state):
    if not ON_POSTGRES:
        with closing(sqlite3.connect(state / "repomcp.sqlite3")) as database:
            return list(database.iterdump())
    command = ["pg_dump", "--inserts", "--no-owner", test_state.postgres.url_of(state)]
    lines = subprocess.check_output(command, text=True).splitlines()
    # A backslash starts a command that only psql knows.
    return [line for line in lines if line and not line.startswith(("--", "\\"))]


def _without_owner_or_hooks(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return None if member.name.endswith(".sample") else member


def _unpack_drafts(archive_path, old_folder, folder):
    folder.mkdir()
    subprocess.run(["tar", "-xzf", archive_path, "-C", folder], check=True)
    for path in folder.rglob("*"):
        if path.is_symlink():
            target = os.readlink(path).replace(old_folder, str(folder))
            path.unlink()
            path.symlink_to(target)
        elif path.is_file() and old_folder.encode() in path.read_bytes():
            path.write_bytes(path.read_bytes().replace(old_folder.encode(), bytes(Path(folder))))


def _load_sqlite(state, old_folder, new_folder):
    with closing(sqlite3.connect(state / "repomcp.sqlite3")) as database, database:
        database.executescript((state / "database.sql").read_text())
        columns = database.execute("SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c")
        for statement in _path_updates(columns.fetchall(), "?"):
            database.execute(statement, [old_folder, new_folder])


def _load_postgres(state, old_folder, new_folder):
    test_state.postgres.create(state)
    with psycopg.connect(test_state.postgres.url_of(state)) as database:
        database.execute((state / "database.sql").read_text())
        database.execute("SET search_path = public")
        query = "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'public'"
        for statement in _path_updates(database.execute(query).fetchall(), "%s"):
            database.execute(statement, [old_folder, new_folder])


def _path_updates(columns, placeholder):
    for table, column in columns:
        if column in _PATH_COLUMNS:
            yield f"UPDATE {table} SET {column} = replace({column}, {placeholder}, {placeholder})"
