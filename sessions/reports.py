"""The report with which a model ends its work."""

from policies.masking import mask
from policies.refusal import Code, Refusal
from policies.wakeups import wake
from sessions.models import Report, Workspace
from sessions.tasks import unfinished_task


def store_report(*, workspace: Workspace, outcome: str, summary: str) -> tuple[Report, bool]:
    """The report, and whether it is new."""
    fitting = ("ship", "no-ship") if workspace.mode == Workspace.Mode.REVIEW else ("completed",)
    if outcome not in fitting:
        raise Refusal(Code.INVALID_ARGUMENT, f"In {workspace.mode} mode, outcome must be {' or '.join(fitting)}.")
    summary = mask(summary).replace("\0", "\ufffd")
    content = {"outcome": outcome, "summary": summary, "task": workspace.task or unfinished_task(workspace.root)}
    report, created = Report.objects.get_or_create(workspace=workspace, defaults=content)
    if (report.outcome, report.summary) != (outcome, summary):
        problem = "This workspace already has a report, which can't be changed."
        raise Refusal(Code.REQUEST_CONFLICT, f"{problem} Open a new workspace to file another.")
    wake()
    return report, created
