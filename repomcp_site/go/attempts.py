"""Conducts or cancels a request's runs: one, or several attempts side by side."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

from django.db import connections

from repomcp_site.go.conductor import Conductor, run_lock
from repomcp_site.go.driver import Say
from repomcp_site.go.results import Errors, catch_error
from repomcp_site.processes.signals import StopFlag
from sessions.models import Run
from sessions.runs.drafts import attempts_of


def execute_all(first: Run, say: Say, *, resuming: bool, timeout_s: float) -> Errors:
    """Locks and executes the run `first`, or all its attempts in parallel, until each ends or stops.

    Returns the attempts' errors by request id; one does not stop the others. A run without attempts raises its error.
    """
    interrupted = StopFlag()
    with _locked_runs(first) as runs:
        interrupted.install_handlers()
        if not first.attempts:
            Conductor(first, say, timeout_s, interrupted).execute(resuming=resuming)
            return {}

        def attempt(number: int, run: Run) -> Errors:
            conductor = Conductor(run, lambda text: say(f"Attempt {number}: {text}"), timeout_s, interrupted)
            try:
                error = catch_error(partial(conductor.execute, resuming=resuming))
            finally:
                connections.close_all()
            return {run.request_id: error} if error else {}

        with ThreadPoolExecutor(len(runs)) as pool:
            results = pool.map(attempt, range(1, len(runs) + 1), runs)
            return {request_id: error for errors in results for request_id, error in errors.items()}


def cancel_all(first: Run, say: Say) -> list[Run]:
    """Locks and cancels the run `first` and the other attempts of its request, and returns those runs."""
    with _locked_runs(first) as runs:
        for run in runs:
            Conductor(run, say).cancel()
    return runs


@contextmanager
def _locked_runs(first: Run) -> Iterator[list[Run]]:
    runs = attempts_of(first)
    with ExitStack() as locks:
        for run in runs:
            locks.enter_context(run_lock(run))
        yield runs
