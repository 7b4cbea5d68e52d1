"""Gives a run access while `go` waits for it, and takes the access away afterwards."""

import math
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from policies.audit import CLI, SYSTEM, Actor
from policies.roles import get_role
from sessions.access import lifecycle
from sessions.models import Grant, Run, Workspace
from sessions.workspaces import grants
from sessions.workspaces.workspaces import close_workspace

# Access lasts a little longer than the timeout, so that `go` ends the run before anything expires.
_MARGIN_S = 30


@transaction.atomic
def open_link(run: Run, timeout_s: float) -> str:
    """Creates a link session for the run, limited to its repository, and returns the link's token."""
    role = get_role("developer" if run.kind == Run.Kind.CODE else "code-reader")
    name = f"{run.driver} for the run {run.request_id}"
    ttl_s = math.ceil(timeout_s) + _MARGIN_S
    link, token = lifecycle.create_link(
        role=role, name=name, ttl_s=ttl_s, only_repository=run.repository, scopes_follow_role=False, actor=CLI
    )
    run.update(link=link, access_until=link.expires_at)
    return token


@transaction.atomic
def hold_access(run: Run, timeout_s: float) -> None:
    """Extends the run's access and its link until just after `timeout_s` from now.

    A code run also gets a new grant in place of any unused one, unless its workspace is already open.
    """
    ttl_s = math.ceil(timeout_s) + _MARGIN_S
    until = timezone.now() + timedelta(seconds=ttl_s)
    run.update(access_until=until)
    if run.link:
        lifecycle.extend_link(session=run.link, until=until)
    if run.kind != Run.Kind.CODE or run.task is None or _open_workspaces(run).exists():
        return
    for unused in _usable_grants(run):
        grants.revoke_grant(grant=unused, actor=CLI)
    grants.issue_grant(
        task=run.task,
        powers=grants.Powers(exec=run.arguments["exec"]),
        ttl_s=min(ttl_s, grants.MAX_TTL_S),
        session=run.link,
        request_hash=run.request_hash,
        actor=CLI,
    )


def can_still_write(run: Run) -> bool:
    """Returns whether the run has an unused grant or an open workspace."""
    # In this order, a grant that is used between the two queries is seen as its workspace.
    return _usable_grants(run).exists() or _open_workspaces(run).exists()


@transaction.atomic
def withdraw_access(run: Run, *, keep_reading: bool = False, actor: Actor = CLI) -> None:
    """Revokes the run's grants and link, and closes its workspaces.

    With `keep_reading`, read-only workspaces of other sessions stay open, so that a chat can finish a review later.
    """
    for grant in Grant.objects.filter(request_hash=run.request_hash, revoked_at=None):
        grants.revoke_grant(grant=grant, actor=actor)
    if run.link:
        lifecycle.revoke_session(session=run.link, actor=actor)
    if not keep_reading:
        for workspace in _open_workspaces(run):
            close_workspace(workspace=workspace, closed_as="closed")
    run.update(access_until=None)


def withdraw_overdue_access() -> None:
    """Revokes the grants and link of each run whose access time has passed, as when its `go` process was killed."""
    for run in Run.objects.filter(access_until__lt=timezone.now()):
        withdraw_access(run, keep_reading=True, actor=SYSTEM)


def _usable_grants(run: Run) -> QuerySet[Grant]:
    return Grant.objects.usable().filter(request_hash=run.request_hash)


def _open_workspaces(run: Run) -> QuerySet[Workspace]:
    return Workspace.objects.live().filter(request_hash=run.request_hash)
