"""Workspace tokens: what they are bound to, checking them on each call, and ending them."""

import hashlib
import hmac
import json
import re
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from policies import audit
from policies.base.signing import sign
from policies.base.text import one_line, quoted
from policies.refusal import Code, Refusal
from repos.checkout import Checkout
from repos.checkout.registry import open_checkout
from repos.git.refs import resolve_commit
from repos.models import Repository
from repos.system.wakeups import wake
from sessions.authority.row_cache import RowCache
from sessions.callers import Caller
from sessions.models import Workspace

_TOKEN = re.compile(r"rmcp_w_([0-9a-f]{12})[0-9a-f]{24}")
_ENDINGS = {
    "closed": "This workspace was closed.",
    "revoked": "The owner revoked this workspace.",
    "expired": "This workspace has expired.",
    "void": "The owner changed this repository, its policy or its task, which ended this workspace.",
}


def _query(workspace_id: str) -> QuerySet[Workspace]:
    return Workspace.objects.filter(pk=workspace_id).select_related("repository__policy", "task", "grant")


_workspaces = RowCache(_query)


def workspace_token(workspace: Workspace) -> str:
    bound = (workspace.session_id, workspace.root, workspace.task_id, workspace.policy_digest, workspace.mode)
    return f"rmcp_w_{workspace.id}{sign('workspace', workspace.id, *bound, workspace.scope, workspace.head)[:24]}"


def find_workspace(caller: Caller, token: str) -> Workspace:
    """The caller's own workspace, in whatever state."""
    workspace = _workspaces(found[1]) if (found := _TOKEN.fullmatch(token := token.strip())) else None
    if (
        workspace
        and workspace.session_id == caller.session.pk
        and hmac.compare_digest(token, workspace_token(workspace))
    ):
        return workspace
    raise _invalid("This is not one of this session's workspace tokens.")


def implicit_workspace(caller: Caller, repository: Repository) -> Workspace:
    """For the tools that take no token. It is the session's own, and the owner sees it like any other."""
    identity = {"session": caller.session, "repository": repository, "arguments_digest": "implicit"}
    return Workspace.objects.live().filter(**identity).first() or Workspace.objects.create(
        **identity,
        root=repository.location.root,
        git_dir=repository.location.git_dir,
        mode=Workspace.Mode.INSPECT,
        repository_epoch=repository.epoch,
        policy_digest=repository.policy.digest,
        expires_at=workspace_expiry(),
    )


def workspace_expiry() -> datetime:
    return timezone.now() + timedelta(hours=settings.WORKSPACE_HOURS)


def require_open(caller: Caller, workspace: Workspace) -> None:
    if (state := workspace.state) != "open":
        raise _invalid(_ENDINGS[state])
    if not caller.boundary.reaches(workspace.repository, workspace.root):
        raise _invalid("This session's role does not reach this checkout.")


def require_still_open(workspace: Workspace) -> None:
    """For the transaction that commits a change, so that a revocation which came first wins."""
    if not Workspace.objects.live().filter(pk=workspace.pk).exists():
        raise _invalid("This workspace ended during the call, and nothing was changed.")


def checkout_of(workspace: Workspace) -> Checkout:
    checkout = open_checkout(workspace.repository, workspace.location, scope=workspace.scope)
    return checkout.at(workspace.head) if workspace.head else checkout


def commit_named(workspace: Workspace, checkout: Checkout, ref: str) -> str:
    """In a pinned review, HEAD and the review's own refs keep the meaning that they had."""
    pinned = {**workspace.pinned_refs, "HEAD": workspace.head, "@": workspace.head, workspace.base: workspace.base}
    return resolve_commit(checkout.git, ref, pinned=pinned if workspace.head else None)


def review_digest(workspace: Workspace) -> str:
    parts = [workspace.policy_digest, workspace.base, workspace.head, workspace.scope]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def get_workspace(workspace_id: str) -> Workspace:
    if (workspace := _query(one_line(workspace_id)).first()) is None:
        raise Refusal(Code.NOT_FOUND, f"There is no workspace {quoted(workspace_id[:12])}. See `workspace list`.")
    return workspace


@transaction.atomic
def close_workspace(*, workspace: Workspace, closed_as: str, actor: audit.Actor | None = None) -> None:
    """With an actor, it is the owner's doing and gets an audit row of its own."""
    open_row = Workspace.objects.filter(pk=workspace.pk, closed_at=None)
    if open_row.update(closed_at=timezone.now(), closed_as=closed_as) and actor:
        audit.record(actor=actor, tool="workspace revoke", repository=workspace.repository.name, detail=workspace.id)
    wake()


def _invalid(problem: str) -> Refusal:
    return Refusal(Code.WORKSPACE_INVALID, f"{problem} Call workspace_open for a new one.")
