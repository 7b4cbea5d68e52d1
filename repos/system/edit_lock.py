"""The lock that allows one change at a time in a checkout, across threads and processes."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from policies.refusal import Code, Refusal
from repos.system.locking import wait_for_lock

_TIMEOUT_S = 30
_CHECK_INTERVAL_S = 0.1


def checkout_key(root: str) -> str:
    """Returns a name for the checkout that is safe to use as a file name."""
    return hashlib.sha256(os.fsencode(root)).hexdigest()[:24]


@contextmanager
def edit_lock(root: str, check: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Holds the lock that allows one change at a time in a checkout. Raises Refusal after waiting 30 seconds for it.

    `check` is called while waiting and once the lock is held. It may raise to give up.
    """
    folder = Path(settings.STATE_DIR) / "locks"
    folder.mkdir(mode=0o700, exist_ok=True)
    deadline = time.monotonic() + _TIMEOUT_S
    with (folder / checkout_key(root)).open("a") as file:
        while not wait_for_lock(file.fileno(), _CHECK_INTERVAL_S):
            check()
            if time.monotonic() > deadline:
                raise Refusal(Code.BUSY, "Another change to this checkout is still being applied. Try again.")
        check()
        yield
