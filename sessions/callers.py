"""Turns a bearer token into the authority that it holds at this moment."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, cast

from django.db.models import Exists, QuerySet
from django.utils import timezone
from oauth2_provider.models import AccessToken

from policies.audit import ANONYMOUS, Actor
from policies.base.text import quoted
from policies.models import AccessSwitch, Role
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.checkout.registry import find_repository
from repos.models import Repository
from sessions.authority.boundary import Boundary
from sessions.authority.row_cache import RowCache
from sessions.models import Session

_SEEN_EVERY = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class Credential:
    token_hash: str
    audience: str


class Unauthenticated(Refusal):
    def __init__(self, actor: Actor = ANONYMOUS) -> None:
        super().__init__(Code.FORBIDDEN, "This token is unknown, expired or revoked. Sign in again.")
        self.actor = actor


class AccessOff(Refusal):
    def __init__(self, actor: Actor = ANONYMOUS) -> None:
        super().__init__(Code.FORBIDDEN, "The owner has turned agent access off. Ask them to turn it on in the admin.")
        self.actor = actor


@dataclass(frozen=True)
class Caller:
    session: Session
    role: Role
    scopes: frozenset[str]

    @cached_property
    def permissions(self) -> frozenset[str]:
        return self.scopes.intersection(self.role.permissions)

    @cached_property
    def boundary(self) -> Boundary:
        return Boundary(self.role, only=self.session.only_repository_id)

    def require(self, permission: Permission, *, has_grant: bool = False) -> None:
        if permission not in self.scopes:
            remedy = "It must sign in anew, or be given a new link, with a role that has it."
            raise Refusal(Code.FORBIDDEN, f"This session's scopes lack {permission}. {remedy}")
        if permission not in self.permissions:
            remedy = "The owner can change the session's role in the admin."
            if permission == Permission.CONTENT_WRITE and self.role.name == "code-reader" and not has_grant:
                remedy = "Ask for write access with workspace_open, mode code."
            raise Refusal(Code.FORBIDDEN, f"The role {self.role.name} lacks {permission}. {remedy}")

    def repository(self, name_or_path: str) -> Repository:
        """One that is disabled or out of reach looks like one that does not exist."""
        found = find_repository(name_or_path)
        if found is None or not found.enabled or not self.boundary.reaches(found):
            raise no_such_repository(name_or_path)
        return found


def no_such_repository(given: str) -> Refusal:
    remedy = "Use a name from repository_list; the owner registers others in the admin."
    return Refusal(Code.NOT_FOUND, f"This session has no repository {quoted(given)}. {remedy}")


def _token_query(token_hash: str) -> QuerySet[Any]:
    tokens = AccessToken.objects.filter(token_checksum=token_hash, user__agent_session__isnull=False)
    switch = Exists(AccessSwitch.objects.filter(on=True))
    return cast(QuerySet[Any], tokens.select_related("user__agent_session__role").annotate(access_on=switch))


_tokens = RowCache(_token_query)


def authenticate(credential: Credential) -> Caller:
    token, now = _tokens(credential.token_hash), timezone.now()
    if token is None:
        raise Unauthenticated
    session: Session = token.user.agent_session
    right_place = session.kind == Session.Kind.LINK or session.audience == credential.audience
    if token.expires <= now or session.state != "active" or session.role is None or not right_place:
        raise Unauthenticated(session.actor)
    if not token.access_on:
        raise AccessOff(session.actor)
    return Caller(session, session.role, frozenset(token.scope.split()).intersection(session.scopes))


def mark_seen(session: Session) -> None:
    now = timezone.now()
    if session.last_seen_at is None or now - session.last_seen_at > _SEEN_EVERY:
        Session.objects.filter(pk=session.pk).update(last_seen_at=now)
