"""Single-use, short-lived leave to open one code workspace."""

from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from policies import audit
from policies.base.signing import new_token, token_hash
from policies.base.text import one_line, quoted
from policies.refusal import Code, Refusal
from repos.system.wakeups import wake
from sessions.models import Grant, Session, Task, Workspace
from sessions.workspaces.tasks import require_bound_branch

DEFAULT_TTL_S = 600
MAX_TTL_S = 3600


@dataclass(frozen=True, slots=True)
class Powers:
    """What a grant allows beyond writing."""

    exec: bool = False
    network: bool = False
    sandbox: bool = True


WRITE_ONLY = Powers()


@transaction.atomic
def issue_grant(
    *,
    task: Task,
    actor: audit.Actor,
    powers: Powers = WRITE_ONLY,
    ttl_s: int = DEFAULT_TTL_S,
    session: Session | None = None,
    request_hash: str = "",
) -> tuple[Grant, str]:
    """The grant and its token. One that is held to a session or a request id has no token."""
    task = Task.objects.select_related("repository").get(pk=task.pk)
    _check(task, powers, ttl_s)
    token = "" if session or request_hash else new_token("g")
    grant = Grant.objects.create(
        task=task,
        token_hash=token and token_hash(token),
        session=session,
        request_hash=request_hash,
        task_epoch=task.epoch,
        repository_epoch=task.repository.epoch,
        exec=powers.exec,
        network=powers.network or not powers.sandbox,
        sandbox=powers.sandbox,
        issued_via=actor.via,
        expires_at=timezone.now() + timedelta(seconds=ttl_s),
    )
    detail = f"{grant.id} for task {task.name}: {grant.powers}"
    audit.record(actor=actor, tool="grant issue", repository=task.repository.name, detail=detail)
    return grant, token


def get_grant(grant_id: str) -> Grant:
    if (grant := Grant.objects.select_related("task__repository").filter(pk=one_line(grant_id)).first()) is None:
        raise Refusal(Code.NOT_FOUND, f"There is no grant {quoted(grant_id[:12])}. Give an id from the list of grants.")
    return grant


@transaction.atomic
def revoke_grant(*, grant: Grant, actor: audit.Actor) -> None:
    """Also ends the workspace that it opened."""
    now = timezone.now()
    if Grant.objects.filter(pk=grant.pk, revoked_at=None).update(revoked_at=now):
        Workspace.objects.filter(grant=grant, closed_at=None).update(closed_at=now, closed_as="revoked")
        audit.record(actor=actor, tool="grant revoke", repository=grant.task.repository.name, detail=grant.id)
        wake()


def claim_grant(grant: Grant) -> None:
    usable = Grant.objects.usable().filter(pk=grant.pk).values("pk")
    if not Grant.objects.filter(pk__in=usable, used_at=None, revoked_at=None).update(used_at=timezone.now()):
        raise invalid_grant()


def invalid_grant() -> Refusal:
    problem = "This grant is unknown, used, expired, revoked or for another task."
    return Refusal(
        Code.GRANT_INVALID, f"{problem} Call workspace_open without write_grant and request_id to ask the owner."
    )


def _check(task: Task, powers: Powers, ttl_s: int) -> None:
    if not 0 < ttl_s <= MAX_TTL_S:
        raise Refusal(Code.INVALID_ARGUMENT, f"A grant lasts from 1 to {MAX_TTL_S} seconds.")
    if not powers.exec and not powers.sandbox:
        raise Refusal(Code.INVALID_ARGUMENT, "Leaving the sandbox is a way to run commands. Allow commands (exec) too.")
    if task.state != Task.Phase.CODING:
        raise Refusal(
            Code.CONFLICT, f"The task {task.name} is not in the coding phase ({task.state}). Change that first."
        )
    if not task.repository.enabled:
        raise Refusal(Code.CONFLICT, f"The repository {task.repository.name} is disabled. Enable it first.")
    require_bound_branch(task)
