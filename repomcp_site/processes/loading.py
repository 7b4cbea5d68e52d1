"""Shortens a process's start-up."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Pauses garbage collection during imports, then exempts what they created, which is never freed, from it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
