"""Ends a child process when its parent ends.

The child's standard input is a pipe that only the parent holds open, so it closes even if the parent is killed.
"""

import os
import signal
import threading
from collections.abc import Callable

_STDIN = 0


def exit_with_parent(before_exit: Callable[[], None] = lambda: None) -> None:
    """Starts a thread that, once standard input closes, calls `before_exit` and kills this process group."""

    def watch() -> None:
        while os.read(_STDIN, 1024):
            pass
        try:
            before_exit()
        finally:
            os.killpg(0, signal.SIGKILL)

    # Lead a process group, so that the kill reaches only this process and its descendants.
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    threading.Thread(target=watch, name="parent-pipe", daemon=True).start()
