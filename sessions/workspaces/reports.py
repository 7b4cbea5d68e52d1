"""Stores the reports with which models end their work, and searches earlier ones."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from policies.base.paths import is_within
from policies.base.text import escape_multiline, one_line
from policies.quoting import Quote, Source, SourceKind, quote
from policies.refusal import Code, Refusal
from policies.rules.masking import mask
from repos.history.diff import UnseenFiles, count_unseen
from repos.index.terms import terms_in
from repos.system.wakeups import wake
from sessions.models import Report, Workspace
from sessions.workspaces.tasks import unfinished_task
from sessions.workspaces.workspaces import checkout_of

_REPORTS_READ = 30
_MAX_NOTE_CHARS = 400
_MAX_SUMMARY_CHARS = 4000
_CHARACTERS_READ = 20_000
# A blank line, or the start of a list item.
_PARAGRAPH_BREAK = re.compile(r"\n\s*\n|\n(?=\s*[-*] )")


class _Note(NamedTuple):
    matches: int
    report: Report
    text: str


def unseen_by_review(workspace: Workspace) -> UnseenFiles | None:
    """Counts the changed files that a review can't see. Returns None in another mode, or if Git can't tell."""
    if workspace.mode != Workspace.Mode.REVIEW:
        return None
    try:
        checkout = checkout_of(workspace)
        subject = workspace.subject
        if workspace.in_scratch_tree and not workspace.pinned_refs and subject and not subject.source_root:
            # Its head was made from the working tree, without the files that the policy hides.
            return count_unseen(checkout.source.with_scope(workspace.scope), "", "")
        return count_unseen(checkout, workspace.fork, workspace.head)
    except (Refusal, OSError):
        # The report is kept all the same, and says that the files were not counted.
        return None


def store_report(
    *,
    workspace: Workspace,
    outcome: str,
    summary: str,
    unseen: UnseenFiles | None,
    findings: Sequence[Mapping[str, Any]] = (),
) -> tuple[Report, bool]:
    """Stores the workspace's one report, with secrets masked. Returns it, and whether it is new.

    Refuses an outcome that doesn't suit the mode, and a second report that differs from the first.
    """
    allowed = ("ship", "no-ship") if workspace.mode == Workspace.Mode.REVIEW else ("completed",)
    if outcome not in allowed:
        raise Refusal(Code.INVALID_ARGUMENT, f"In {workspace.mode} mode, outcome must be {' or '.join(allowed)}.")
    summary = mask(summary).replace("\0", "\ufffd")
    content: dict[str, Any] = {
        "outcome": outcome,
        "summary": summary,
        "task": workspace.subject or unfinished_task(workspace.checkout_location.root),
    }
    if unseen:
        content |= unseen._asdict()
    content["findings"] = [_cleaned(finding) for finding in findings]
    report, created = Report.objects.get_or_create(workspace=workspace, defaults=content)
    if (report.outcome, report.summary, report.findings) != (outcome, summary, content["findings"]):
        problem = "This workspace already has a report, which can't be changed."
        raise Refusal(Code.REQUEST_CONFLICT, f"{problem} Open a new workspace to file another.")
    wake()
    return report, created


def _cleaned(finding: Mapping[str, Any]) -> dict[str, Any]:
    return {**finding, "severity": one_line(finding["severity"]), "text": escape_multiline(mask(finding["text"]))}


def authors_summary(review: Workspace) -> Quote | None:
    """Returns the summary with which the author last finished the draft under review.

    It can quote any file that its author could read, so it is withheld from a narrower policy or scope.
    """
    draft_task = review.subject
    if review.mode != Workspace.Mode.REVIEW or not (draft_task and draft_task.source_root):
        return None
    by_author = Report.objects.filter(task=draft_task, workspace__mode=Workspace.Mode.DRAFT)
    report = by_author.select_related("workspace").order_by("created_at").last()
    if report is None:
        return None
    author = report.workspace
    # A change of policy raises the epoch. Remembering a host, which changes only the digest, does not.
    if author.repository_epoch != review.repository_epoch or not is_within(author.scope, review.scope):
        return None
    text = report.summary[:_MAX_SUMMARY_CHARS]
    if len(report.summary) > _MAX_SUMMARY_CHARS:
        text += f"\n[cut: {len(report.summary) - _MAX_SUMMARY_CHARS:,} more characters]"
    return quote(text, Source(SourceKind.NOTE, str(report.pk), f"the author's summary, from report {report.pk}"))


def earlier_notes(workspace: Workspace, terms: Collection[str]) -> list[tuple[Report, Quote]]:
    """Returns up to two earlier reports that match the search terms, each with the start of its best paragraph."""
    wanted = set(terms)
    # A paragraph must hold half of the terms, and at least two if there are that many.
    required = max(min(len(wanted), 2), len(wanted) / 2, 1)
    notes = []
    for report in _readable_reports(workspace):
        paragraphs = _PARAGRAPH_BREAK.split(report.summary[:_CHARACTERS_READ])
        matches, text = max((len(terms_in(paragraph).keys() & wanted), paragraph) for paragraph in paragraphs)
        if matches >= required:
            notes.append(_Note(matches, report, " ".join(text.split())))
    notes.sort(key=lambda note: (note.matches, note.report.pk), reverse=True)
    return [(note.report, _quote_note(note)) for note in notes[:2]]


def _quote_note(note: _Note) -> Quote:
    """Wraps the start of a note in a Quote, so that sending it is audited: its author may have quoted any file."""
    label = f"an earlier note, from report {note.report.pk} of {note.report.created_at:%Y-%m-%d}"
    return quote(one_line(note.text, _MAX_NOTE_CHARS), Source(SourceKind.NOTE, str(note.report.pk), label))


def _readable_reports(workspace: Workspace) -> list[Report]:
    """Returns other workspaces' latest reports from the same checkout and policy, and from within this one's scope."""
    reports = Report.objects.filter(
        workspace__repository=workspace.repository,
        workspace__policy_digest=workspace.policy_digest,
        # Another worktree may be out of this session's reach.
        workspace__root=workspace.checkout_location.root,
    )
    latest = reports.exclude(workspace=workspace).select_related("workspace")[:_REPORTS_READ]
    return [report for report in latest if is_within(report.workspace.scope, workspace.scope)]
