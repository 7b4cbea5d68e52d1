"""Requests that wait for the owner: filing, finding and deciding them."""

import secrets
from collections import Counter
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from policies import audit
from policies.base.text import one_line, quoted
from policies.models import Role
from policies.refusal import Code, Refusal
from policies.roles import roles_within, suggested_role
from repos.system.wakeups import wake
from sessions.access.lifecycle import create_session
from sessions.access.switch import access_is_on
from sessions.callers import AccessOff
from sessions.models import Approval, Session

LIFETIME = timedelta(minutes=5)
# Apart, so that a flood of sign-ins can't push out an approved session's request. 64 in all.
MAX_WAITING = {Approval.Kind.SESSION: 48, Approval.Kind.GRANT: 16}

_CODE_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"


@transaction.atomic
def file_request(*, kind: Approval.Kind, client: str, request_digest: str, **details: Any) -> Approval:
    if not access_is_on():
        raise AccessOff
    Approval.objects.filter(session=None, expires_at__lt=timezone.now() - LIFETIME).delete()
    _make_room(kind)
    letters = "".join(secrets.choice(_CODE_LETTERS) for _ in range(8))
    wake()
    return Approval.objects.create(
        code=f"{letters[:4]}-{letters[4:]}",
        kind=kind,
        client=one_line(client, 100),
        request_digest=request_digest,
        expires_at=timezone.now() + LIFETIME,
        **details,
    )


def get_approval(code: str) -> Approval:
    letters = one_line(code).upper().replace("-", "").replace(" ", "")
    approvals = Approval.objects.select_related("session__role", "repository__policy")
    if (found := approvals.filter(code=f"{letters[:4]}-{letters[4:]}").first()) is None:
        raise Refusal(
            Code.NOT_FOUND, f"No request has the code {quoted(code)}. Check it, or have the client ask again."
        )
    return found


def offered_roles(approval: Approval) -> list[Role]:
    roles, suggested = roles_within(approval.scopes), suggested_role(approval.scopes)
    return roles if suggested in roles else [suggested, *roles]


@transaction.atomic
def approve_sign_in(*, approval: Approval, actor: audit.Actor, role: Role | None = None, name: str = "") -> Session:
    decide(approval, Approval.Decision.APPROVED, actor)
    role = role or suggested_role(approval.scopes)
    if role not in (offered := offered_roles(approval)):
        problem = f"The role {role.name} goes beyond the scopes that this client asked for."
        raise Refusal(Code.FORBIDDEN, f"{problem} Choose one of {', '.join(each.name for each in offered)}.")
    session = create_session(
        name=name or approval.client,
        kind=Session.Kind.OAUTH,
        role=role,
        scopes=approval.scopes,
        audience=approval.audience,
        client=approval.client,
        # Lifted when the client collects its tokens, so that an abandoned sign-in does not stay active.
        expires_at=timezone.now() + 2 * LIFETIME,
    )
    Approval.objects.filter(pk=approval.pk).update(session=session, expires_at=timezone.now() + LIFETIME)
    detail = f"{approval.code}: session {session.id} {session.name}, role {role.name}"
    audit.record(actor=actor, tool="approval approve", detail=detail)
    return session


@transaction.atomic
def deny(*, approval: Approval, actor: audit.Actor) -> None:
    decide(approval, Approval.Decision.DENIED, actor)
    repository = approval.repository.name if approval.repository else ""
    audit.record(actor=actor, tool="approval deny", repository=repository, detail=f"{approval.code}: {approval.client}")


@transaction.atomic
def deny_all(*, actor: audit.Actor) -> int:
    waiting = list(Approval.objects.waiting().select_related("repository"))
    for approval in waiting:
        deny(approval=approval, actor=actor)
    return len(waiting)


def decide(approval: Approval, decision: Approval.Decision, actor: audit.Actor) -> None:
    waiting = Approval.objects.waiting().filter(pk=approval.pk)
    if not waiting.update(decision=decision, decided_via=actor.via, decided_at=timezone.now()):
        current = Approval.objects.filter(pk=approval.pk).first()
        state = current.state if current else "gone"
        raise Refusal(Code.CONFLICT, f"The request {approval.code} is already {state}. The client can ask again.")
    wake()


def claim_answer(approval: Approval) -> bool:
    return bool(Approval.objects.filter(pk=approval.pk, delivered=False).update(delivered=True))


def _make_room(kind: Approval.Kind) -> None:
    """A new request always gets in. The busiest asker loses one, and first one that no browser is waiting on."""
    waiting = list(Approval.objects.waiting().filter(kind=kind))
    if len(waiting) >= MAX_WAITING[kind]:
        held = Counter((each.client_id, each.session_id) for each in waiting)
        min(waiting, key=lambda each: (-held[each.client_id, each.session_id], each.revisited, each.pk)).delete()
