"""Authenticates a bearer token, and gives the authority that its session holds at this moment."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, cast

from django.db.models import Exists, QuerySet
from django.utils import timezone
from oauth2_provider.models import AccessToken

from policies.audit import ANONYMOUS, Actor
from policies.base.text import quoted
from policies.models import AccessSwitch
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.checkout.registry import find_repository
from repos.models import Repository
from sessions.authority.check import ACCESS_OFF, Authority, find_denial
from sessions.authority.row_cache import RowCache
from sessions.models import Session, Workspace

_LAST_SEEN_PRECISION = timedelta(minutes=1)


@dataclass(frozen=True, slots=True)
class Credential:
    """A bearer token's hash, and the OAuth audience of the listener that received it."""

    token_hash: str
    audience: str


class Unauthenticated(Refusal):
    """The refusal for a token that is not valid, so the client must sign in again. `actor` is its session, if known."""

    def __init__(self, reason: str, actor: Actor = ANONYMOUS) -> None:
        super().__init__(Code.FORBIDDEN, f"{reason} Sign in again.")
        self.reason = reason
        self.actor = actor


class AccessOff(Refusal):
    """The refusal for any client while the owner has turned agent access off. Signing in again would not help."""

    def __init__(self, actor: Actor = ANONYMOUS) -> None:
        super().__init__(ACCESS_OFF.code, ACCESS_OFF.as_refusal().message)
        self.reason = "access is off"
        self.actor = actor


class Caller(Authority):
    """The authenticated session behind one call."""

    def require(self, permission: Permission | None = None, *, workspace: Workspace | None = None) -> None:
        """Raises a Refusal unless the session has the permission and may use the workspace."""
        if denial := find_denial(self, permission, workspace=workspace):
            raise denial.as_refusal()

    def require_reach(self, workspace: Workspace) -> None:
        """Raises a Refusal unless the session reaches the workspace's checkout, even if the workspace has ended."""
        if denial := find_denial(self, repository=workspace.repository, root=workspace.checkout_location.root):
            raise denial.as_refusal()

    def reaches(self, repository: Repository, root: str = "") -> bool:
        """Returns whether the session may use the repository and, if `root` is given, that worktree of it."""
        return find_denial(self, repository=repository, root=root) is None

    def repository(self, name_or_path: str) -> Repository:
        """Returns the named repository. One that is disabled or out of reach is refused as if it did not exist."""
        repository = find_repository(name_or_path)
        if repository is None or not self.reaches(repository):
            raise self.no_such_repository(name_or_path, repository)
        return repository

    def no_such_repository(self, name_or_path: str, repository: Repository | None, root: str = "") -> Refusal:
        """Returns the same "not found" refusal for a repository that is unknown, disabled or out of reach.

        The real cause is in the refusal's `rule`, which only the audit log shows.
        """
        rule = "No checkout that this session reaches has this name or path."
        if repository and (denial := find_denial(self, repository=repository, root=root)):
            rule = denial.reason
        remedy = "Use a name from repository_list; the owner registers others in the admin."
        return Refusal(Code.NOT_FOUND, f"This session has no repository {quoted(name_or_path)}. {remedy}", rule=rule)


def authenticate(credential: Credential) -> Caller:
    """Returns the token's caller. Raises Unauthenticated or AccessOff if it may not act at all."""
    token = _tokens(credential.token_hash)
    if token is None:
        raise Unauthenticated("This token is unknown.")
    session: Session = token.user.agent_session
    scopes = session.effective_scopes
    if not session.scopes_follow_role:
        # An OAuth client can refresh its token with fewer scopes than its session has.
        scopes = scopes.intersection(token.scope.split())
    caller = Caller(session, scopes, token.access_on)
    denial = find_denial(caller)
    if denial and denial is not ACCESS_OFF:
        raise Unauthenticated(denial.reason, session.actor)
    if token.expires <= timezone.now():
        raise Unauthenticated("This token has expired.", session.actor)
    if session.kind == Session.Kind.OAUTH and session.audience != credential.audience:
        raise Unauthenticated("This token was issued for another address of this server.", session.actor)
    if denial:
        raise AccessOff(session.actor)
    return caller


def mark_seen(session: Session) -> None:
    """Updates the session's last use, at most once a minute, to save a write on most calls."""
    now = timezone.now()
    if session.last_seen_at is None or now - session.last_seen_at > _LAST_SEEN_PRECISION:
        Session.objects.filter(pk=session.pk).update(last_seen_at=now)


def _token_query(token_hash: str) -> QuerySet[Any]:
    tokens = AccessToken.objects.filter(token_checksum=token_hash, user__agent_session__isnull=False)
    access_on = Exists(AccessSwitch.objects.filter(on=True))
    return cast(QuerySet[Any], tokens.select_related("user__agent_session__role").annotate(access_on=access_on))


_tokens = RowCache(_token_query)
