"""A model's request to write, and the one approval that removes every obstacle to it."""

import copy
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from policies import audit
from policies.base.signing import sign
from policies.base.text import escape_multiline
from policies.refusal import Code, Refusal
from policies.roles import get_role
from policies.rules.masking import mask
from policies.rules.permissions import Permission
from policies.rules.presets import with_write_access
from repos.checkout import registry
from repos.git.location import Location
from repos.models import Repository
from sessions.access import approvals
from sessions.access.lifecycle import set_role
from sessions.access.switch import access_is_on
from sessions.authority.check import Authority, Denial, find_denial
from sessions.callers import Caller
from sessions.models import Allowance, Approval, Grant, Session, Task, Workspace
from sessions.workspaces import tasks
from sessions.workspaces.draft_access import allow_drafts, require_room_for_draft, reserve_draft, unfinished_draft
from sessions.workspaces.grants import WRITE_ONLY, Powers, issue_grant
from sessions.workspaces.scratch_reviews import reserve_scratch_task
from sessions.workspaces.workspaces import close_workspace


class Remedy(StrEnum):
    """What approving does about an obstacle, in the order applied. Each is also a flag of `approval approve`."""

    DEVELOPER_ROLE = "developer-role"
    CODING_POLICY = "coding-policy"
    CLOSE_WORKSPACE = "close-workspace"
    BIND_TASK = "bind-task"
    REBIND = "rebind"
    CODING_PHASE = "coding-phase"
    TAKE_OVER = "take-over"


@dataclass(frozen=True)
class Obstacle:
    """Something that prevents a write. `problem` and `action` are sentences for the owner."""

    remedy: Remedy
    problem: str
    action: str
    # Identifies what the remedy acts on, which the sentences can't: two tasks or sessions may have the same name.
    target: str = ""


@transaction.atomic
def request_write(
    *,
    caller: Caller,
    repository: Repository,
    location: Location,
    task_name: str,
    reason: str,
    wants_exec: bool,
    scope: str,
    wants_draft: bool = False,
    review: str = "",
) -> Approval:
    """Files a request to write. If the same request is still outstanding, returns that one.

    With `review`, which says what is reviewed, it asks only for a scratch tree.
    """
    if not _can_become_developer(caller.session):
        caller.require(Permission.CONTENT_WRITE)
    if task_name:
        tasks.check_name(task_name)
    digest = sign("write request", caller.session.pk, location.root, task_name, wants_exec, scope)
    if wants_draft:
        digest = sign("draft request", digest)
        if unfinished_draft(repository, task_name) is None:
            require_room_for_draft(repository, task_name)
    if review:
        digest = sign("review request", digest, review)
    unanswered = Q(expires_at__gt=timezone.now(), decision__in=["pending", "denied"])
    outstanding = Approval.objects.filter(unanswered | Q(grant__in=Grant.objects.usable()))
    if earlier := outstanding.filter(request_digest=digest, delivered=False).first():
        return earlier
    return approvals.file_request(
        kind=Approval.Kind.GRANT,
        client=caller.session.name,
        request_digest=digest,
        session=caller.session,
        repository=repository,
        root=location.root,
        task_name=task_name,
        reason=escape_multiline(mask(reason))[:2000],
        wants_exec=wants_exec,
        wants_draft=wants_draft,
        review=review,
    )


def obstacles(approval: Approval) -> list[Obstacle]:
    """Returns what would have to change before the requested write could be granted."""
    session, repository, location = _subjects(approval)
    found = []
    if _can_become_developer(session):
        action = "Make it a developer from now on, which lets it write only where you allow that."
        found.append(Obstacle(Remedy.DEVELOPER_ROLE, "The session is a code-reader.", action))
    if approval.review:
        return found
    if not repository.policy.parsed.write.include:
        action = "Apply the coding template: write what is readable, dot paths excepted. Open workspaces end."
        found.append(Obstacle(Remedy.CODING_POLICY, "The policy is read-only.", action, repository.policy.digest))
    if approval.wants_draft:
        return [*found, *_draft_obstacles(approval, repository)]
    if writer := Workspace.objects.writer_in(location.root):
        problem = f"{writer.session.name} ({writer.session_id[:4]}) still has a code workspace here."
        found.append(Obstacle(Remedy.CLOSE_WORKSPACE, problem, "Close it, and end its jobs.", writer.pk))
    return [*found, *_task_obstacles(approval, location)]


def lasting_denial(approval: Approval, permission: Permission = Permission.CONTENT_WRITE) -> Denial | None:
    """Returns why the session could not use a grant even after every remedy, or None if it could."""
    session, repository, location = _subjects(approval)
    if _can_become_developer(session):
        session = copy.copy(session)
        session.role = get_role("developer")
    authority = Authority.of(session, access_on=access_is_on())
    return find_denial(authority, permission, repository=repository, root=location.root)


@transaction.atomic
def approve_write(
    *,
    approval: Approval,
    actor: audit.Actor,
    remedies: Collection[str] = (),
    powers: Powers = WRITE_ONLY,
    allow: bool = False,
) -> Grant:
    """Approves a request to write: applies the remedies and issues the grant, or changes nothing.

    `remedies` are those that the owner accepted. Raises Blocked if any other is needed.
    With `allow`, the session may also open later drafts without asking.
    """
    approvals.decide(approval, Approval.Decision.APPROVED, actor)
    approval = approvals.get_approval(approval.code)
    session, repository, location = _subjects(approval)
    _require_permitted(approval, Permission.CONTENT_WRITE)
    if powers.exec:
        _require_permitted(approval, Permission.EXEC_RUN)
    remaining = obstacles(approval)
    if not_accepted := [obstacle for obstacle in remaining if obstacle.remedy not in remedies]:
        raise Blocked(not_accepted)
    for obstacle in remaining:
        _apply_remedy(obstacle.remedy, approval, actor)
    if approval.review:
        task = reserve_scratch_task(repository, location)
    elif approval.wants_draft:
        task = reserve_draft(repository=repository, name=_new_task_name(approval), source=location).task
    else:
        task = Task.objects.get(root=location.root, finished_at=None)
    # The grant is issued last, because the remedies raise epochs, which would void it.
    grant, _ = issue_grant(task=task, actor=actor, powers=powers, session=session)
    Approval.objects.filter(pk=approval.pk).update(grant=grant)
    if allow:
        if not approval.wants_draft:
            raise Refusal(Code.INVALID_ARGUMENT, "A standing allowance is only for drafts. Nothing was changed.")
        allowance = allow_drafts(session=session, repository=repository, actor=actor, powers=powers)
        Grant.objects.filter(pk=grant.pk).update(allowance=allowance)
        _approve_covered_requests(allowance, actor)
    detail = f"{approval.code}: {grant.powers} for {session.name}"
    audit.record(actor=actor, tool="approval approve", repository=repository.name, detail=detail)
    return grant


def _approve_covered_requests(allowance: Allowance, actor: audit.Actor) -> None:
    """Answers the session's other requests for drafts there, which it would not have filed with this allowance."""
    waiting = Approval.objects.waiting().filter(session=allowance.session, repository=allowance.repository)
    powers = Powers(exec=allowance.exec, history=allowance.history)
    for request in waiting.filter(wants_draft=True):
        if allowance.exec or not request.wants_exec:
            # One that needs a remedy, such as taking over another's draft, goes on waiting.
            with suppress(Refusal):
                grant = approve_write(approval=request, powers=powers, actor=actor)
                Grant.objects.filter(pk=grant.pk).update(allowance=allowance)


class Blocked(Refusal):
    """The refusal to approve a write that needs remedies which the owner has not accepted. `obstacles` lists them."""

    def __init__(self, remaining: list[Obstacle]) -> None:
        super().__init__(Code.CONFLICT, " ".join(obstacle.problem for obstacle in remaining) + " Nothing was changed.")
        self.obstacles = remaining


def _subjects(approval: Approval) -> tuple[Session, Repository, Location]:
    assert approval.session and approval.repository
    return approval.session, approval.repository, registry.find_worktree(approval.repository, approval.root)


def _require_permitted(approval: Approval, permission: Permission) -> None:
    if denial := lasting_denial(approval, permission):
        problem = f"{approval.session} could not use the grant. {denial.reason}"
        raise Refusal(Code.FORBIDDEN, f"{problem} Nothing was changed.")


def _can_become_developer(session: Session) -> bool:
    # A custom role is never replaced, because the developer role would remove its boundary.
    is_reader = session.role is not None and session.role.name == "code-reader"
    return is_reader and Permission.CONTENT_WRITE in session.effective_scopes


def _task_obstacles(approval: Approval, location: Location) -> list[Obstacle]:
    task = tasks.unfinished_task(location.root)
    branch = tasks.branch_of(location)
    here = tasks.describe_branch(branch)
    if task is None:
        return [Obstacle(Remedy.BIND_TASK, "The checkout has no task.", f"Start {_new_task_name(approval)} on {here}.")]
    if approval.task_name not in ("", task.name):
        action = f"Finish it, and start {_new_task_name(approval)} on {here}. Its changes can still be undone."
        return [Obstacle(Remedy.BIND_TASK, f"The checkout has another task, {task.name}.", action, str(task.pk))]
    found = []
    if task.branch != branch:
        problem = f"The task {task.name} is bound to {tasks.describe_branch(task.branch)}."
        found.append(Obstacle(Remedy.REBIND, problem, f"Rebind it to {here}.", str(task.pk)))
    if task.phase != Task.Phase.CODING:
        action = "Move it back to coding, which ends its reviews."
        found.append(Obstacle(Remedy.CODING_PHASE, f"The task {task.name} is in review.", action, str(task.pk)))
    return found


def _draft_obstacles(approval: Approval, repository: Repository) -> list[Obstacle]:
    draft = unfinished_draft(repository, approval.task_name)
    if draft is None or draft.session is None or draft.session == approval.session:
        return []
    problem = f"The draft {draft} belongs to another session, {draft.session.name}."
    action = "Hand it over with the work in it, and end that session's workspaces there."
    return [Obstacle(Remedy.TAKE_OVER, problem, action, f"{draft.pk} {draft.session_id}")]


def _new_task_name(approval: Approval) -> str:
    return approval.task_name or f"task-{approval.created_at:%m%d}-{approval.code[:4].lower()}"


def _apply_remedy(remedy: Remedy, approval: Approval, actor: audit.Actor) -> None:
    session, repository, location = _subjects(approval)
    task = tasks.unfinished_task(location.root)
    if remedy == Remedy.DEVELOPER_ROLE:
        set_role(session=session, role=get_role("developer"), actor=actor)
    elif remedy == Remedy.CODING_POLICY:
        registry.set_policy(repository=repository, policy=with_write_access(repository.policy.parsed), actor=actor)
    elif remedy == Remedy.CLOSE_WORKSPACE and (writer := Workspace.objects.writer_in(location.root)):
        close_workspace(workspace=writer, closed_as="revoked", actor=actor)
    elif remedy == Remedy.BIND_TASK:
        if task:
            tasks.finish_task(task=task, actor=actor)
        tasks.bind_task(repository=repository, name=_new_task_name(approval), location=location, actor=actor)
    elif remedy == Remedy.REBIND and task:
        tasks.rebind_task(task=task, actor=actor)
    elif remedy == Remedy.CODING_PHASE and task:
        tasks.set_phase(task=task, phase=Task.Phase.CODING, actor=actor)
