"""The two halves of every change: locking the checkout, and applying and recording a batch."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import transaction

from policies.base.text import one_line
from policies.refusal import Refusal
from repos.edits.apply import applying
from repos.edits.intent import interrupted_roots
from repos.edits.steps import Batch
from repos.system.wakeups import wake
from sessions.changes.job_effects import record_running_jobs, recovered_checkout
from sessions.models import Change

logger = logging.getLogger(__name__)


@contextmanager
def checkout_write_lock(root: str, check: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Holds the checkout's lock, with everything that has happened to its files so far on record.

    `check` is called while waiting and once the lock is held. It may raise to give up.
    """
    with recovered_checkout(root, check):
        record_running_jobs(root)
        yield


@contextmanager
def committing(change: Change, batch: Batch) -> Iterator[None]:
    """Journals the batch and writes its files, then runs the `with` block and saves the change in one transaction.

    The files are already in place when the block starts. If it raises, they are put back.
    Call it under `checkout_write_lock`.
    """
    with applying(change.task.root, change.id, batch, Change.is_committed) as intent, durable_transaction():
        yield
        change.save_applied(intent.steps, intent.created_folders, intent.emptied_folders)
        wake()


@contextmanager
def durable_transaction() -> Iterator[None]:
    """A transaction that is on the disk when it ends. Otherwise a power cut could keep the files and lose the row."""
    connection = transaction.get_connection()
    # PostgreSQL syncs every commit. SQLite is set up to sync less often, for speed.
    needs_full_sync = connection.vendor == "sqlite" and not connection.in_atomic_block
    if needs_full_sync:
        connection.cursor().execute("PRAGMA synchronous = FULL")
    try:
        with transaction.atomic():
            yield
    finally:
        if needs_full_sync:
            connection.cursor().execute("PRAGMA synchronous = NORMAL")


def recover_interrupted_changes() -> None:
    """Completes or rolls back every batch that a killed process left half applied. It runs at start-up."""
    for root in interrupted_roots():
        try:
            with checkout_write_lock(root):
                logger.warning("Recovered from an interrupted change in %s.", one_line(root))
        except (OSError, Refusal) as error:
            logger.error("Can't recover from an interrupted change in %s: %s", one_line(root), error)
