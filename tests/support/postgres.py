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
    def __enter__(self):
        # Debian keeps these off the PATH, and the server refuses to run as root.
        self._programs = os.path.dirname(max(glob("/usr/lib/postgresql/*/bin/initdb"), default="") or require("initdb"))
        self._user, self._folder, self.port = "nobody" if os.geteuid() == 0 else None, tempfile.mkdtemp(), free_port()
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
        return f"postgresql://owner@127.0.0.1:{self.port}/{_name(state)}"

    def create(self, state, like=None):
        with psycopg.connect(
            host="127.0.0.1", port=self.port, user="owner", dbname="postgres", autocommit=True
        ) as server:
            server.execute(f"CREATE DATABASE {_name(state)} TEMPLATE {_name(like) if like else 'template1'}")

    def _run(self, program, *arguments):
        command = [f"{self._programs}/{program}", f"--pgdata={self._folder}", *arguments]
        done = subprocess.run(command, user=self._user, cwd="/", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def _name(state):
    return "state_" + hashlib.sha256(str(state).encode()).hexdigest()[:16]
