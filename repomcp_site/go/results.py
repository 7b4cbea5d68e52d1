"""How a run's end is told: a line of JSON, an exit status, and a sentence."""

import shlex
from collections.abc import Callable
from typing import Any

from django.db import DatabaseError

from policies.base.text import counted, one_line
from policies.refusal import Code, Refusal
from repomcp_site.go.driver import Failure, Say
from repomcp_site.install.runtime import command_name
from sessions.models import Run

_UNRESOLVED = 3


def attempt(request_id: str, kind: str | None, work: Callable[[], None], say: Say) -> tuple[dict[str, Any], int]:
    """The line to print, and the exit status."""
    stop: Refusal | Failure | None = None
    try:
        work()
    except (Refusal, Failure) as refused:
        stop = refused
    except (OSError, DatabaseError) as error:
        stop = Failure("UNAVAILABLE", f"{one_line(str(error), 200)}. Mend that, then repeat this with --resume.")
    run = Run.objects.filter(request_id=request_id).first()
    # The run that has this id is not the one that was asked for, so its verdict must not pass for an answer.
    if run is None or (stop and (stop.code == Code.REQUEST_CONFLICT or run.is_over)):
        run = Run(request_id=request_id, kind=kind or "", phase=Run.Phase.FAILED)
    if stop:
        run.failure_code, run.failure = stop.code, stop.message
    say(f"{run.failure_code}: {one_line(run.failure)}" if run.failure_code else _summary(run))
    return result_of(run), _UNRESOLVED if run.sent_at and not run.is_over else int(bool(run.failure_code))


def _summary(run: Run) -> str:
    failed = sum(not each["passed"] for each in run.checks)
    checks = f" {counted(failed, 'check')} of {len(run.checks)} failed." * bool(failed)
    notes = " The tree changed while the checks ran." * bool(run.tree_changed)
    notes += f" The policy hid {counted(run.withheld_files, 'changed file')} from the review." * bool(
        run.withheld_files
    )
    if run.kind == Run.Kind.CODE and run.task:
        notes += (
            f"\nTo take it back: {command_name()} task undo {shlex.join([run.task.repository.name, run.task.name])}"
        )
    return f"Finished: {run.outcome}.{checks}{notes}"


def result_of(run: Run) -> dict[str, Any]:
    return {
        "request_id": run.request_id,
        "phase": run.phase,
        "outcome": run.outcome,
        "output_file": str(run.output_file) if run.verdict else None,
        "checks": run.checks,
        "tree_changed": run.tree_changed,
        "withheld_files": run.withheld_files,
        "failure_code": run.failure_code or None,
    }
