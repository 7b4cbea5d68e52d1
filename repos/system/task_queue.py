"""Queues work for the worker. A message holds only ids and may be lost: the scheduler sends it again."""

from functools import partial

from django.db import transaction
from django.dispatch import Signal

# Sent with `task` and `ids`. The site connects the receiver that hands them to Celery.
task_queued = Signal()


def enqueue(task: str, *ids: str | int) -> None:
    """Queues the task once the current transaction has committed."""
    transaction.on_commit(partial(_send, task, ids))


def _send(task: str, ids: tuple[str | int, ...]) -> None:
    task_queued.send(sender=None, task=task, ids=ids)
