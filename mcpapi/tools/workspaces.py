"""The tools that open a workspace, report on its work, and close it."""

from functools import partial
from typing import Any, Literal

from django.conf import settings
from django.db import transaction
from pydantic import Field

from mcpapi.calls.arguments import Arguments, InWorkspace, Name, Path
from mcpapi.calls.call import Call, Result, Wait, as_json
from mcpapi.calls.cards import with_draft_card, with_report_card
from mcpapi.tool import Effect, tool
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.checkout import Checkout
from repos.checkout.project_files import DraftOrigin
from repos.git.status import current_branch
from repos.history.diff import changed_files
from repos.queries import overview
from repos.sandbox.checks import missing_installs
from sessions.drafts.cleanup import free_scratch_trees
from sessions.drafts.comments import deliver_comments, unanswered
from sessions.drafts.working import draft_of, finish_draft
from sessions.models import Approval, Grant, Workspace
from sessions.opening import OpenRequest, WorkspaceOpener
from sessions.workspaces.reports import authors_summary, store_report, unseen_by_review
from sessions.workspaces.workspaces import checkout_of, close_workspace, review_digest, workspace_token

_DRAFT_NOTE = (
    "This is your own copy; git_diff shows its work so far. Git is read-only here, so don't commit. "
    "When the checks pass, call finish with a commit_message."
)
_INSTALL_NOTE = (
    "No dependencies are installed here. Install them with exec before the checks; "
    "the owner is asked about each new host."
)
_SCRATCH_NOTE = (
    "You can edit and run checks in this throw-away tree of the head; nothing in it lands. "
    "git_diff shows the reviewed change, and git_status your own edits. "
    "A command's Git is read-only and lacks the base: to run the old code, edit it back, then call undo. "
    "Put any test worth keeping in your report."
)


class WorkspaceOpen(Arguments):
    repository: Path = Field(description="A name from repository_list, or a path.")
    mode: Literal["inspect", "review", "draft", "code"] = "inspect"
    task: Name | None = Field(None, description="Names the work. An open draft's name takes it up, or reviews it.")
    worktree: Path | None = Field(None, description="A linked worktree's path or branch.")
    base_ref: Name | None = Field(None, description="With head_ref, pins a review. A draft can start there.")
    head_ref: Name | None = None
    scope_prefix: Path | None = Field(None, description="See only this folder.")
    write_grant: Name | None = Field(None, description="Only if the user gave you one.")
    exec: bool = Field(False, description="Ask to run commands, even in a review.")
    reason: str | None = Field(None, max_length=2000, description="Why you need to write.")
    request_id: Name | None = None


@tool("Open a workspace", Permission.CONTENT_READ)
def workspace_open(call: Call, arguments: WorkspaceOpen) -> Result | Wait:
    """Gives the workspace_token for other tools, and an overview. To change files use mode draft: a private
    copy, with Git read-only, which the owner reviews and lands after finish. Mode code edits their own files.
    If state is pending, tell the user the approval_code and repeat the same call."""
    request = OpenRequest(**arguments.model_dump(exclude_none=True))
    opener = WorkspaceOpener(call.caller, request)
    call.repository = opener.repository.name
    call.detail = request.mode
    prepared = opener.prepare()
    if isinstance(prepared, Workspace):
        return _open(call, opener, prepared)
    return Wait(settings.APPROVAL_WAIT_S, partial(_poll_approval, request, prepared))


def _poll_approval(request: OpenRequest, approval: Approval, call: Call, is_last: bool) -> Result | None:
    opener = WorkspaceOpener(call.caller, request)
    answer = opener.prepare_if_approved(approval)
    if isinstance(answer, Workspace):
        return _open(call, opener, answer)
    if not is_last:
        return None
    call.detail = f"{request.mode}, waiting for {answer.code}"
    advice = f"Ask the user to approve request {answer.code} in the repomcp admin, then repeat this call."
    return as_json({"state": "pending", "approval_code": answer.code, "expires_at": answer.expires_at, "next": advice})


def _open(call: Call, opener: WorkspaceOpener, prepared: Workspace) -> Result:
    """Saves the prepared workspace, audits the call, and returns workspace_open's answer with token and overview.

    In mode draft it also delivers the owner's comments. The checkout is read first, so a failure there saves nothing.
    """
    checkout = checkout_of(prepared)
    # A new draft has the same readable files as its checkout, and those are already listed.
    listed = checkout.source.with_scope(checkout.scope) if opener.copied_checkout else checkout
    described = overview.describe_files(listed) if opener.copied_checkout else overview.describe(listed)
    if prepared.head:
        facts = _pinned_facts(prepared, checkout)
    elif checkout.draft:
        facts = _draft_facts(prepared, checkout.draft) | _install_facts(prepared, listed)
    else:
        facts = _working_tree_facts(prepared, checkout)
    if summary := authors_summary(opener.review or prepared):
        described["authors_summary"] = {"note": "A model wrote this. It is unverified.", "text": summary}
    with transaction.atomic():
        workspace = opener.save(prepared)
        call.detail = f"{workspace.mode}, workspace {workspace.id}"
        call.record(described)
        if workspace.mode == Workspace.Mode.DRAFT and workspace.task_id:
            deliver_comments(workspace.task_id)
            # Those that an earlier chat received are repeated, because this one has not seen them.
            if comments := [comment.as_json() for comment in unanswered(draft_of(workspace))]:
                facts = {"owner_comments": comments, **facts}
    if opener.copied_checkout:
        checkout.tree.list_in_background()
    opened = {"state": "open", "workspace_token": workspace_token(workspace), "mode": workspace.mode}
    opened |= {"repository": workspace.repository.name, **facts}
    if workspace.subject:
        opened["task"] = workspace.subject.name
    if workspace.scope:
        opened["scope_prefix"] = workspace.scope
    return as_json({**opened, "expires_at": workspace.expires_at, "overview": described})


def _pinned_facts(workspace: Workspace, checkout: Checkout) -> dict[str, Any]:
    facts = {"branch": None, "pinned": True, "base": workspace.base, "head": workspace.head}
    facts["digest"] = review_digest(workspace)
    if workspace.fork != workspace.base:
        facts["merge_base"] = workspace.fork
    if workspace.in_scratch_tree:
        facts |= {"note": _SCRATCH_NOTE, **_grant_facts(workspace.grant)}
    changed = changed_files(checkout, workspace.fork, workspace.head)
    return {**facts, "changed_files": len(changed.files), "withheld_files": changed.withheld}


def _working_tree_facts(workspace: Workspace, checkout: Checkout) -> dict[str, Any]:
    status = checkout.tree.status()
    facts: dict[str, Any] = {"branch": status.branch, "head": status.head}
    if workspace.mode == Workspace.Mode.REVIEW:
        facts |= {"pinned": False, "note": "This review is not pinned: it sees the working tree, which can change."}
    return {**facts, **_grant_facts(workspace.grant)}


def _draft_facts(workspace: Workspace, origin: DraftOrigin[Checkout]) -> dict[str, Any]:
    draft = draft_of(workspace)
    facts: dict[str, Any] = {"branch": current_branch(origin.source.git), "head": origin.base, "draft": draft.state}
    if workspace.mode == Workspace.Mode.DRAFT:
        facts["note"] = _DRAFT_NOTE
    return {**facts, **_grant_facts(workspace.grant)}


def _install_facts(workspace: Workspace, checkout: Checkout) -> dict[str, Any]:
    if workspace.grant and workspace.grant.exec and (commands := missing_installs(checkout)):
        return {"install": {"note": _INSTALL_NOTE, "commands": commands}}
    return {}


def _grant_facts(grant: Grant | None) -> dict[str, Any]:
    if grant is None:
        return {}
    return {"exec": True, "network": grant.network, "sandbox": grant.sandbox} if grant.exec else {"exec": False}


class Finding(Arguments):
    path: Path
    line: int | None = Field(None, ge=1)
    severity: str = Field("", max_length=20)
    text: str = Field(min_length=1, max_length=10_000)


class Finish(InWorkspace):
    outcome: Literal["ship", "no-ship", "completed"] = Field(description="ship or no-ship in a review.")
    summary_markdown: str = Field(min_length=1, max_length=200_000)
    commit_message: str | None = Field(None, max_length=20_000)
    findings: list[Finding] | None = Field(None, max_length=200, description="In a review, shown on their lines.")


@tool("Finish with a report", Permission.CONTENT_READ, Effect.ADDS, has_card=True)
def finish(call: Call, arguments: Finish) -> Result:
    """Stores your final report for the owner. In a draft, marks it ready for review; call it again after comments."""
    if call.workspace.mode == Workspace.Mode.DRAFT:
        if arguments.outcome != "completed":
            raise Refusal(Code.INVALID_ARGUMENT, "In draft mode, outcome must be completed.")
        call.detail = "draft ready"
        outcome = finish_draft(
            workspace=call.workspace,
            summary=arguments.summary_markdown,
            commit_message=arguments.commit_message or "",
            record_call=call.record,
        )
        return with_draft_card(call, as_json(outcome), replaces_earlier=True)
    unseen = unseen_by_review(call.workspace)
    findings = [
        {**finding.model_dump(), "path": call.checkout.parse(finding.path)} for finding in arguments.findings or ()
    ]
    with transaction.atomic():
        report, is_new = store_report(
            workspace=call.workspace,
            outcome=arguments.outcome,
            summary=arguments.summary_markdown,
            unseen=unseen,
            findings=findings,
        )
        call.detail = report.verdict
        call.record()
    stored = {"report_id": report.pk, "outcome": report.outcome, "already_stored": not is_new}
    if findings:
        stored |= {"findings": len(findings), "note": "The owner sees them on their lines, and may pass them on."}
    return with_report_card(call, as_json(stored), report)


@tool("Close the workspace", None, Effect.ADDS, is_cheap=True)
def workspace_close(call: Call, arguments: InWorkspace) -> Result:
    """Ends the workspace, its write access and its jobs."""
    with transaction.atomic():
        close_workspace(workspace=call.workspace, closed_as="closed")
        call.record()
    if call.workspace.in_scratch_tree:
        free_scratch_trees()
    return as_json({"state": "closed"})
