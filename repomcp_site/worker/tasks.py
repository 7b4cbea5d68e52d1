"""The Celery tasks. Each task takes ids and calls one function."""

from collections.abc import Callable
from typing import Any

from django.db import DatabaseError, InterfaceError, connection

from repomcp_site.worker.app import app
from repos.forge.polling import poll_forge, poll_repository
from sessions.jobs.execution import run_job


def register_tasks() -> None:
    """Registers the Celery tasks that run jobs and poll. Queued messages store their names, which must not change."""
    _register("run_job", run_job)
    _register("poll_forge", poll_forge)
    _register("poll_repository", poll_repository)


def _register(name: str, function: Callable[..., Any]) -> None:
    def task(*ids: Any) -> None:
        try:
            function(*ids)
        except (DatabaseError, InterfaceError):
            # The thread's next task then opens a new connection.
            connection.close()
            raise

    app.task(name=name, typing=False)(task)
