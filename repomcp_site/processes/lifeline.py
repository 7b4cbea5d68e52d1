"""A child's standard input is a pipe that only its parent holds, so it ends however the parent does."""

import os
import signal
import threading
from collections.abc import Callable


def exit_with_parent(before: Callable[[], None] = lambda: None) -> None:
    def watch() -> None:
        while os.read(0, 1024):
            pass
        try:
            before()
        finally:
            os.killpg(0, signal.SIGKILL)

    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    threading.Thread(target=watch, name="lifeline", daemon=True).start()
