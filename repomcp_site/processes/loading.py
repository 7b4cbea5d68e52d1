"""Shortens a process's start-up."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Speeds up a block of imports: pauses garbage collection in it, then exempts all live objects from collection."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
