"""Reports how a run ended: as a JSON object, an exit status and a summary for the owner."""

import shlex
from collections.abc import Callable
from typing import Any

from django.db import DatabaseError

from policies.base.text import counted, one_line
from policies.refusal import Code, Refusal
from repomcp_site.go.driver import Failure, Say
from repomcp_site.install.runtime import command_name
from sessions.models import Run

_EXIT_FINISHED = 0
_EXIT_FAILED = 1
# The prompt may have been sent, so the run must be resumed or cancelled.
_EXIT_UNRESOLVED = 3


def run_and_report(request_id: str, kind: str | None, work: Callable[[], None], say: Say) -> tuple[dict[str, Any], int]:
    """Calls `work`, says how the run ended, and returns its JSON result and the exit status."""
    error = _catch_error(work)
    run = Run.objects.filter(request_id=request_id).first()
    # After a conflict, or an error about a run that is over, the stored verdict does not answer this request.
    if run is None or (error and (error.code == Code.REQUEST_CONFLICT or run.is_over)):
        run = Run(request_id=request_id, kind=kind or "", phase=Run.Phase.FAILED)
    if error:
        # These are for the report only, and are not saved.
        run.failure_code = error.code
        run.failure = error.message
    say(_summary(run))
    return result_of(run), _exit_status(run)


def result_of(run: Run) -> dict[str, Any]:
    """Returns the JSON object that `go` prints."""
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


def _catch_error(work: Callable[[], None]) -> Refusal | Failure | None:
    try:
        work()
    except (Refusal, Failure) as error:
        return error
    except (OSError, DatabaseError) as error:
        return Failure("UNAVAILABLE", f"{one_line(str(error), 200)}. Fix that, then repeat this with --resume.")
    return None


def _exit_status(run: Run) -> int:
    if run.sent_at and not run.is_over:
        return _EXIT_UNRESOLVED
    return _EXIT_FAILED if run.failure_code else _EXIT_FINISHED


def _summary(run: Run) -> str:
    if run.failure_code:
        return f"{run.failure_code}: {one_line(run.failure)}"
    summary = f"Finished: {run.outcome}."
    failed_checks = [check for check in run.checks if not check["passed"]]
    if failed_checks:
        summary += f" {counted(len(failed_checks), 'check')} of {len(run.checks)} failed."
    if run.tree_changed:
        summary += " The tree changed while the checks ran."
    if run.withheld_files:
        summary += f" The policy hid {counted(run.withheld_files, 'changed file')} from the review."
    if run.kind == Run.Kind.CODE and run.task:
        undo_arguments = shlex.join([run.task.repository.name, run.task.name])
        summary += f"\nTo undo it: {command_name()} task undo {undo_arguments}"
    return summary
