"""One change at a time in a checkout, across threads and processes."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from policies.refusal import Code, Refusal
from repos.system.locking import wait_for_lock

_PATIENCE_S = 30


def checkout_key(root: str) -> str:
    return hashlib.sha256(os.fsencode(root)).hexdigest()[:24]


@contextmanager
def edit_lock(root: str) -> Iterator[None]:
    folder = Path(settings.STATE_DIR) / "locks"
    folder.mkdir(mode=0o700, exist_ok=True)
    with (folder / checkout_key(root)).open("a") as file:
        if not wait_for_lock(file.fileno(), _PATIENCE_S):
            raise Refusal(Code.BUSY, "Another change to this checkout is still being applied. Try again.")
        yield
