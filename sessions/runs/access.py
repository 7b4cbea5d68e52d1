"""The access that a run holds while `go` waits for it, and no longer."""

import math
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from policies.audit import CLI, SYSTEM, Actor
from policies.roles import get_role
from sessions.access import lifecycle
from sessions.models import Grant, Run, Workspace
from sessions.workspaces import grants
from sessions.workspaces.workspaces import close_workspace

# So that `go`, and not an expiry, is what ends a run that is out of time.
_MARGIN_S = 30


@transaction.atomic
def open_link(run: Run, timeout_s: float) -> str:
    """Gives its token."""
    role = get_role("developer" if run.kind == Run.Kind.CODE else "code-reader")
    name, ttl_s = f"{run.driver} for the run {run.request_id}", math.ceil(timeout_s) + _MARGIN_S
    link, token = lifecycle.create_link(role=role, name=name, ttl_s=ttl_s, only_repository=run.repository, actor=CLI)
    run.update(link=link, access_until=link.expires_at)
    return token


@transaction.atomic
def hold_access(run: Run, timeout_s: float) -> None:
    """Until the timeout. A code run gets a fresh grant, unless its workspace is open."""
    ttl_s = math.ceil(timeout_s) + _MARGIN_S
    run.update(access_until=(until := timezone.now() + timedelta(seconds=ttl_s)))
    if run.link:
        lifecycle.extend_link(session=run.link, until=until)
    tied = {"request_hash": run.request_hash}
    if run.kind == Run.Kind.CODE and run.task and not Workspace.objects.live().filter(**tied).exists():
        for unused in Grant.objects.usable().filter(**tied):
            grants.revoke_grant(grant=unused, actor=CLI)
        powers, ttl_s = grants.Powers(exec=run.arguments["exec"]), min(ttl_s, grants.MAX_TTL_S)
        grants.issue_grant(task=run.task, powers=powers, ttl_s=ttl_s, session=run.link, actor=CLI, **tied)


def can_still_write(run: Run) -> bool:
    """The grant is looked at first, because spending it opens the workspace in the same transaction."""
    tied = {"request_hash": run.request_hash}
    return Grant.objects.usable().filter(**tied).exists() or Workspace.objects.live().filter(**tied).exists()


@transaction.atomic
def withdraw_access(run: Run, *, keep_reading: bool = False, actor: Actor = CLI) -> None:
    """With `keep_reading`, a chat can still finish a review while nobody waits for it."""
    for grant in Grant.objects.filter(request_hash=run.request_hash, revoked_at=None):
        grants.revoke_grant(grant=grant, actor=actor)
    if run.link:
        lifecycle.revoke_session(session=run.link, actor=actor)
    for workspace in () if keep_reading else Workspace.objects.live().filter(request_hash=run.request_hash):
        close_workspace(workspace=workspace, closed_as="closed")
    run.update(access_until=None)


def withdraw_overdue_access() -> None:
    """For a run whose `go` was killed and never resumed."""
    for run in Run.objects.filter(access_until__lt=timezone.now()):
        withdraw_access(run, keep_reading=True, actor=SYSTEM)
