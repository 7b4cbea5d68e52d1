"""A real `repomcp up`, and the commands beside it."""

import json
import os
import re
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import psutil
import pytest
from typer.testing import CliRunner

from repomcp_site.cli.app import app
from repomcp_site.install.runtime import command_line, last_runtime, running_server
from repos.sandbox.choice import sandbox_problem
from tests.support.agents import CLIENT_OPTIONS, RemoteAgent
from tests.support.postgres import ON_POSTGRES
from tests.support.programs import eventually, lacking
from tests.support.redis import Redis

FREE_PORTS = ("--port", "0", "--admin-port", "0", "--no-browser")
BROKERS = ["embedded", pytest.param("redis", marks=pytest.mark.slow)]


def cli(*arguments):
    """Runs a command in this process, and returns its JSON. A refusal is raised."""
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code in (0, 1), result.output
    return json.loads(result.stdout)


def run(*arguments, cwd=None, input="", **environment):
    """Runs a command as the owner would."""
    command, environment = [*command_line(), *map(str, arguments)], {**user_environment(), **environment}
    return subprocess.run(command, input=input, capture_output=True, text=True, cwd=cwd, env=environment, timeout=180)


def user_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("DJANGO_")}


class Server:
    expects_errors = False

    def __init__(self, *arguments, command=None, cwd=None, **environment):
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            command or [*command_line(), "up", *FREE_PORTS, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            env={**user_environment(), **environment},
            cwd=cwd,
        )
        self.http = httpx2.Client(**CLIENT_OPTIONS)

    def wait_until_ready(self, seconds=90):
        eventually(lambda: running_server() or self.process.poll() is not None, seconds)
        assert self.process.poll() is None, self.output
        self.runtime = last_runtime()
        self.url, self.origin = self.runtime.mcp_url, self.runtime.mcp_url.removesuffix("/mcp")
        self.admin_origin = f"http://127.0.0.1:{self.runtime.admin_port}"

    @property
    def output(self):
        return Path(self._output.name).read_text()

    def agent(self, role="code-reader", **options):
        return RemoteAgent(self.url, role, **options)

    def child(self, word):
        """The running child whose command holds this word, once there is one."""

        def look():
            for each in psutil.Process(self.runtime.pid).children():
                with suppress(psutil.Error):
                    if word in " ".join(each.cmdline()):
                        return each

        return eventually(look)

    def stop(self):
        family = psutil.Process(self.process.pid).children(recursive=True) if self.process.poll() is None else []
        self.process.terminate()
        self.process.wait(30)
        eventually(lambda: not any(map(is_alive, family)))


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def serving(*arguments, patience=90, **options):
    server = Server(*arguments, **options)
    try:
        server.wait_until_ready(patience)
        yield server
    finally:
        server.stop()
    assert server.expects_errors or not re.search("Traceback| ERROR ", server.output), server.output


@contextmanager
def serving_with(broker, **options):
    """On the "embedded" broker, or on a real Redis, which PostgreSQL's runs always use."""
    if broker == "embedded" and not ON_POSTGRES:
        with serving(**options) as server:
            yield server
    else:
        with Redis() as redis, serving(REPOMCP_REDIS_URL=redis.url, **options) as server:
            server.redis = redis
            yield server


def require_sandbox():
    if problem := sandbox_problem():
        lacking(problem)


def processes_with(argument):
    return [
        each for each in psutil.process_iter(["cmdline"]) if argument in (each.info["cmdline"] or ()) and is_alive(each)
    ]
