"""Takes file locks, which the kernel releases if their holder dies."""

import fcntl
import time

_RETRY_INTERVAL_S = 0.003


def wait_for_lock(handle: int, seconds: float = 0) -> bool:
    """Tries for up to `seconds` to lock an open file exclusively, and returns whether it succeeded.

    Closing the file releases the lock.
    """
    deadline = time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(_RETRY_INTERVAL_S)
        else:
            return True
