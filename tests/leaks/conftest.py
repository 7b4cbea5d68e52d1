"""Fixtures of the leak tests."""

import os

import pytest

from tests.leaks.probing import MARKER, POLICY
from tests.support.checkouts import Repo
from tests.support.servers import serving


@pytest.fixture
def no_worker(monkeypatch):
    monkeypatch.setattr("repos.system.task_queue._send", lambda *_: None)


@pytest.fixture
def served(state):
    with serving("--public-url", "https://mcp.example.com", REPOMCP_APPROVAL_WAIT_S="0") as server:
        yield server


@pytest.fixture
def seeded(project, tmp_path):
    """A repository with the marker in denied, excluded, ignored, linked, historical and masked places."""
    code = f"def {MARKER}(): return 'value'\n"
    Repo(tmp_path).write({"outside/file": code, f"outside/{MARKER}": code})
    files = dict.fromkeys([".env", "keys/a.pem", f"{MARKER}.pem", "private/a.py", "removed.key"], code)
    repo = project(
        {
            **files,
            ".gitignore": "*.log\n",
            "a.py": "value = 1\nprint(value)\n" + "# value\n" * 300,
            "masked.py": f"value = 'https://u:{MARKER}@h'\n",
        },
        POLICY,
    )
    repo.commit({"removed.key": None, ".env": code * 2}, f"{MARKER}, in a commit of hidden files")
    repo.commit({"masked.py": f"value = 'https://u:{MARKER}2@h'\n"}, f"Use https://u:{MARKER}@h")
    repo.write({"ignored.log": code, f"{MARKER}.log": code, "private/a.py": code * 2})
    (repo / "link").symlink_to(tmp_path / "outside/file")
    (repo / "folder").symlink_to(tmp_path / "outside")
    os.link(tmp_path / "outside/file", repo / "hard")
    return repo
