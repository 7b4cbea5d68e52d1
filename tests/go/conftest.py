import json
import signal
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

from repomcp_site.cli.app import app


class Invocation(NamedTuple):
    status: int
    result: dict | None
    said: str


@pytest.fixture
def go(monkeypatch):
    """Runs `go` in this process, without waiting for a report."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments):
        done = CliRunner().invoke(app, ["go", "--timeout", "0", *map(str, arguments)], catch_exceptions=False)
        return Invocation(done.exit_code, json.loads(done.stdout) if done.stdout else None, done.stderr)

    return run
