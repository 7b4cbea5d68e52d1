"""Outside programs that tests drive, and waiting for them."""

import os
import shutil
import socket
import time

import pytest


def require(name):
    """The program's path. Without it a test is left out on a developer's machine, and fails in CI."""
    found = shutil.which(name, path=os.environ.get("REPOMCP_TEST_TOOLS", "")) or shutil.which(name)
    return found or lacking(f"{name} is not installed")


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def eventually(look, seconds=30):
    """Waits for a true value. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := look()):
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
