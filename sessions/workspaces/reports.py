"""The report with which a model ends its work."""

import re
from collections.abc import Collection

from policies.base.paths import is_within
from policies.refusal import Code, Refusal
from policies.rules.masking import mask
from repos.index.terms import terms_in
from repos.system.wakeups import wake
from sessions.models import Report, Workspace
from sessions.workspaces.tasks import unfinished_task

_REPORTS_READ = 30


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


def earlier_notes(workspace: Workspace, terms: Collection[str]) -> list[tuple[Report, str]]:
    """The best-matching paragraph of a few reports, from workspaces that could see no more than this one."""
    alike = Report.objects.filter(
        workspace__repository=workspace.repository, workspace__policy_digest=workspace.policy_digest
    )
    # Another worktree may lie beyond this session's reach.
    alike = alike.filter(workspace__root=workspace.root).exclude(workspace=workspace)
    notes = []
    for report in alike.select_related("workspace")[:_REPORTS_READ]:
        if is_within(report.workspace.scope, workspace.scope):
            paragraphs = re.split(r"\n\s*\n|\n(?=\s*[-*] )", report.summary[:20_000])
            shared, text = max((len(terms_in(each).keys() & set(terms)), each) for each in paragraphs)
            notes += [(shared, report.pk, report, text)] if shared >= max(min(len(terms), 2), len(terms) / 2, 1) else []
    return [
        (report, " ".join(text.split()))
        for _, _, report, text in sorted(notes, key=lambda note: note[:2], reverse=True)[:2]
    ]
