"""A real PostgreSQL, with a database for each state folder."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from glob import glob

import psycopg

from tests.support.programs import free_port, require

ON_POSTGRES = os.environ.get("REPOMCP_TEST_DATABASE") == "postgresql"


class Postgres:
    """A context manager that runs a throw-away server on loopback."""

    def __enter__(self):
        self._bin_folder = os.path.dirname(_find_initdb())
        # The server refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._folder = tempfile.mkdtemp()
        self.port = free_port()
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--username=owner", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off -c max_connections=300"
        self._run("pg_ctl", "start", "--wait", f"--log={self._folder}/log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def url_of(self, state):
        return f"postgresql://owner@127.0.0.1:{self.port}/{_database_name(state)}"

    def create(self, state, copy_of=None):
        """Creates the database of a state folder: empty, or a copy of the database of the folder `copy_of`."""
        template = _database_name(copy_of) if copy_of else "template1"
        with psycopg.connect(
            host="127.0.0.1", port=self.port, user="owner", dbname="postgres", autocommit=True
        ) as server:
            server.execute(f"CREATE DATABASE {_database_name(state)} TEMPLATE {template}")

    def _run(self, program, *arguments):
        command = [f"{self._bin_folder}/{program}", f"--pgdata={self._folder}", *arguments]
        result = subprocess.run(command, user=self._user, cwd="/", capture_output=True, text=True)
        assert result.returncode == 0, result.stderr


def _find_initdb():
    # Debian keeps the server's programs off the PATH.
    if debian_paths := glob("/usr/lib/postgresql/*/bin/initdb"):
        return max(debian_paths)
    return require("initdb")


def _database_name(state):
    return "state_" + hashlib.sha256(str(state).encode()).hexdigest()[:16]
