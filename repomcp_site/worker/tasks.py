"""What the worker does. Each task takes ids and calls one function."""

from collections.abc import Callable
from typing import Any

from django.db import DatabaseError, InterfaceError, connection

from repomcp_site.worker.app import app
from repos.forge.polling import poll_forge, poll_repository
from sessions.jobs.execution import run_job


def _register(function: Callable[..., Any]) -> None:
    def task(*ids: Any) -> None:
        try:
            function(*ids)
        except (DatabaseError, InterfaceError):
            connection.close()
            raise

    app.task(name=function.__name__, typing=False)(task)


def register_tasks() -> None:
    for function in (run_job, poll_forge, poll_repository):
        _register(function)
