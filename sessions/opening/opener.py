"""Gets the grant or approval that a workspace needs, and saves the workspace once."""

from dataclasses import asdict
from datetime import timedelta

from django.db import IntegrityError, transaction
from django.utils import timezone

from policies.base.signing import token_hash
from policies.base.text import one_line
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.checkout import registry
from repos.git.refs import resolve_commit
from sessions.access import approvals
from sessions.authority.check import require_authority
from sessions.callers import Caller
from sessions.drafts.lifecycle import hand_to, start_draft
from sessions.models import Approval, Draft, Grant, Task, Workspace
from sessions.models.ids import new_id
from sessions.opening.building import WorkspaceBuilder, parse_scope
from sessions.opening.request import OpenRequest, find_location
from sessions.workspaces import tasks
from sessions.workspaces.draft_access import find_allowance, grant_from_allowance, reserve_draft, unfinished_draft
from sessions.workspaces.grants import claim_grant, invalid_grant, unusable_grant
from sessions.workspaces.scratch_reviews import fill_scratch_tree, scratch_grant_from_allowance
from sessions.workspaces.write_requests import request_write

# Models reuse ids such as "1", so a repeated call counts as a retry only for this long.
_RETRY_WINDOW = timedelta(minutes=10)
_UNANSWERED = {
    "expired": "The request expired before the owner answered.",
    "cancelled": "The request was cancelled before the owner answered.",
}


class WorkspaceOpener:
    """Opens a workspace in two steps: `prepare` builds it without saving it, and `save` stores it.

    Slow work that can fail, such as reading the checkout, belongs between the two. A failure there uses no
    grant and leaves no workspace behind.
    """

    def __init__(self, caller: Caller, request: OpenRequest) -> None:
        self.caller = caller
        self.request = request
        self.repository = caller.repository(request.repository)
        self._draft = unfinished_draft(self.repository, request.task) if request.task else None
        self.location = find_location(caller, request, self.repository)
        self._approval: Approval | None = None
        # The read-only review that a scratch tree was made for. It is never saved.
        self.review: Workspace | None = None
        # Whether this call made a new draft from the checkout as it is now.
        self.copied_checkout = False

    def prepare(self) -> Workspace | Approval:
        """Validates the request, and returns the workspace to save or the approval that the owner must answer first.

        For a request to write, it may file that approval, issue a grant from an allowance, or create the draft's files.
        """
        self._validate()
        if workspace := self._workspace_of_earlier_call():
            return workspace
        review = ""
        if not self.request.wants_to_write:
            reader = self._builder.build_reader()
            if not self.request.exec:
                return reader
            if grant := scratch_grant_from_allowance(self.caller, self.repository, self.location):
                return self._build_in_scratch_tree(grant)
            review = self._describe_review(reader)
        elif grant := self._grant_issued_ahead() or self._grant_from_allowance():
            return self._build_with_grant(grant)
        prefix = self.request.scope_prefix
        approval = request_write(
            caller=self.caller,
            repository=self.repository,
            location=self.location,
            task_name=self.request.task,
            reason=self.request.reason,
            wants_exec=self.request.exec,
            scope=prefix if review else parse_scope(self._builder.checkout(), prefix),
            wants_draft=self.request.mode == Workspace.Mode.DRAFT,
            review=review,
        )
        return self.prepare_if_approved(approval)

    def prepare_if_approved(self, filed: Approval) -> Workspace | Approval:
        """Returns the workspace to save if the owner has approved, or the approval if it is still pending.

        Raises a Refusal if the request was denied, was cancelled or has expired.
        """
        approval = Approval.objects.filter(pk=filed.pk, session=self.caller.session).first()
        state = approval.state if approval else "cancelled"
        if approval and state == "pending":
            return approval
        if approval and approval.grant:
            self._approval = approval
            # Approving may have changed the policy since this object read it.
            self.repository = self.caller.repository(self.repository.name)
            build = self._build_in_scratch_tree if approval.review else self._build_with_grant
            return self._workspace_of_approval() or build(approval.grant)
        if approval and state == "denied":
            approvals.claim_answer(approval)
            if approval.review:
                raise Refusal(Code.FORBIDDEN, "The owner denied commands. Open the review without exec.")
            raise Refusal(Code.FORBIDDEN, "The owner denied write access. Ask them in the chat before you ask again.")
        reason = _UNANSWERED.get(state, _UNANSWERED["cancelled"])
        raise Refusal(Code.GRANT_INVALID, f"{reason} Call again to ask once more.")

    @transaction.atomic
    def save(self, workspace: Workspace) -> Workspace:
        """Stores a prepared workspace, uses up its grant, and hands its draft to this session in mode draft.

        Returns it, or the one that a concurrent retry stored. Refuses a second code workspace in a checkout.
        """
        if not workspace._state.adding:
            return workspace
        if opened := self._workspace_of_approval() or self._workspace_of_earlier_call():
            return opened
        if self._approval:
            approvals.claim_answer(self._approval)
        if workspace.grant:
            claim_grant(workspace.grant)
            _close_ended_writers(workspace.root)
        if workspace.mode == Workspace.Mode.DRAFT:
            hand_to(Draft.objects.get(task=workspace.task), self.caller.session)
        if workspace.in_scratch_tree and self.review:
            _tie_to_reviewed_task(workspace, self.review)
        registry.mark_used(self.repository)
        try:
            workspace.save(force_insert=True)
        except IntegrityError:
            remedy = "Close it, or call without write_grant to ask the owner to. The grant is still unused."
            raise Refusal(Code.CONFLICT, f"This checkout already has a code workspace. {remedy}") from None
        require_authority(workspace)
        return workspace

    @property
    def _builder(self) -> WorkspaceBuilder:
        # It is made anew each time, because the repository is read again after an approval.
        return WorkspaceBuilder(self.caller, self.request, self.repository, self.location, self._draft)

    def _validate(self) -> None:
        request = self.request
        request.check_arguments()
        if self._draft and request.mode == Workspace.Mode.CODE:
            raise Refusal(Code.CONFLICT, f"The task {self._draft} is a draft. Open it with mode draft.")
        if request.mode == Workspace.Mode.DRAFT and not (self._draft and self._draft.is_active):
            # A mistyped ref or folder is refused before the owner is asked, and before a draft is made.
            checkout = self._builder.checkout()
            if request.base_ref:
                checkout = checkout.at(resolve_commit(checkout.git, request.base_ref))
            parse_scope(checkout, request.scope_prefix)

    def _workspace_of_earlier_call(self) -> Workspace | None:
        """Returns the workspace that this same call opened, if the call is a retry."""
        if not self.request.id_hash:
            return None
        same = Workspace.objects.live().filter(
            session=self.caller.session, arguments_digest=self.request.arguments_digest
        )
        return same.filter(created_at__gt=timezone.now() - _RETRY_WINDOW).first()

    def _workspace_of_approval(self) -> Workspace | None:
        """Returns the live workspace that another call, waiting on the same approval, has already opened, if any."""
        if self._approval is None:
            return None
        return Workspace.objects.live().filter(grant=self._approval.grant).first()

    def _describe_review(self, review: Workspace) -> str:
        """Returns what the review is of, for the owner to read."""
        if review.source_root:
            return f"the draft {review.task}"
        if review.head:
            return one_line(f"{self.request.base_ref}..{self.request.head_ref}")
        return f"the task {review.task}"

    def _build_in_scratch_tree(self, grant: Grant) -> Workspace:
        """Builds a review that works in its grant's scratch tree, which it first fills."""
        self.caller.require(Permission.CONTENT_WRITE)
        # A used grant is judged in `save`: a concurrent retry of this same call may have used it.
        if grant.state not in ("ready", "used") or grant.task.finished_at:
            raise unusable_grant(grant)
        self.review = self._builder.build_reader()
        pins = fill_scratch_tree(grant.task, self.review)
        workspace = self._builder.build(grant.task, grant=grant)
        for name, value in asdict(pins).items():
            setattr(workspace, name, value)
        return workspace

    def _grant_issued_ahead(self) -> Grant | None:
        """Returns the grant that the request names by its token, or that `go` tied to its request id."""
        if self.request.write_grant:
            grant = Grant.objects.filter(token_hash=token_hash(self.request.write_grant.strip())).first()
            if grant is None:
                raise invalid_grant("This grant is unknown.")
            return grant
        return Grant.objects.filter(request_hash=self.request.id_hash).first() if self.request.id_hash else None

    def _build_with_grant(self, grant: Grant) -> Workspace:
        self.caller.require(Permission.CONTENT_WRITE)
        task = grant.task
        if bool(task.source_root) != (self.request.mode == Workspace.Mode.DRAFT):
            raise invalid_grant(f"This grant is for mode {'draft' if task.source_root else 'code'}.")
        if (task.repository_id, task.checkout_location.root) != (self.repository.pk, self.location.root):
            raise invalid_grant("This grant is for another checkout.")
        if self.request.task not in ("", task.name):
            raise invalid_grant("This grant is for another task.")
        if grant.session_id not in (None, self.caller.session.pk):
            raise invalid_grant("This grant is for another session.")
        # A used grant is judged in `save`: a concurrent retry of this same call may have used it.
        if grant.state not in ("ready", "used"):
            raise unusable_grant(grant)
        tasks.require_bound_branch(task)
        if task.source_root and grant.state == "ready":
            self._start_draft(Draft.objects.get(task=task))
        return self._builder.build(task, grant=grant)

    def _grant_from_allowance(self) -> Grant | None:
        """Reserves the draft for this session and issues a grant, if a standing allowance covers the request.

        Returns None if none does, or if the draft belongs to another session.
        """
        request = self.request
        session = self.caller.session
        if request.mode != Workspace.Mode.DRAFT or Permission.CONTENT_WRITE not in self.caller.permissions:
            return None
        # In one transaction, so that the owner can't end the allowance between the check and the grant.
        with transaction.atomic():
            allowance = find_allowance(session, self.repository)
            is_covered = allowance and (allowance.exec or not request.exec)
            if not (allowance and is_covered and self.repository.policy.parsed.write.include):
                return None
            name = request.task or f"draft-{new_id()[:6]}"
            draft = reserve_draft(repository=self.repository, name=name, source=self.location)
            # An open draft has no session if that was removed. It is another's all the same.
            if draft.session_id != session.pk and (draft.session_id or draft.is_active):
                return None
            draft.update(session=session)
            return grant_from_allowance(allowance, draft.task)

    def _start_draft(self, draft: Draft) -> None:
        base_ref = self.request.base_ref
        if draft.is_active and base_ref not in ("", draft.base_ref):
            remedy = "Omit base_ref to take it up, or choose another task name."
            raise Refusal(Code.CONFLICT, f"The draft {draft} already exists, and did not start from there. {remedy}")
        is_new = start_draft(draft, base_ref=base_ref)
        self.copied_checkout = is_new and not base_ref


def _tie_to_reviewed_task(workspace: Workspace, review: Workspace) -> None:
    """Makes a review in a scratch tree end with the task that it reviews. Refuses if that has changed meanwhile."""
    if review.task and workspace.task:
        if not Task.objects.filter(pk=review.task.pk, epoch=review.task_epoch).exists():
            raise Refusal(Code.CONFLICT, f"The owner has just changed the task {review.task}. Call again.")
        workspace.task.reviewed = review.task
        workspace.task.save(update_fields=["reviewed"])


def _close_ended_writers(root: str) -> None:
    """Marks expired and void code workspaces as closed, because the constraint of one writer still counts them."""
    writers = Workspace.objects.filter(root=root, mode=Workspace.Mode.CODE, closed_at=None)
    for workspace in writers.exclude(pk__in=Workspace.objects.live()):
        # If the workspace itself looks open, it is its session that has expired.
        closed_as = "expired" if workspace.state == "open" else workspace.state
        writers.filter(pk=workspace.pk).update(closed_at=timezone.now(), closed_as=closed_as)
