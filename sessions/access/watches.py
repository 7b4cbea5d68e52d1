"""Which checkouts a session may ask about, and which it is watching."""

import os
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from django.db.models import Min
from django.utils import timezone

from policies.base.paths import is_safe_name, is_within
from policies.base.text import one_line
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.checkout.registry import find_repository, find_worktree
from repos.forge.polling import ask_for_poll, status_row
from repos.git.location import Location, enclosing_checkout, locate
from repos.models import CheckoutStatus, Repository, RootFolder
from sessions.callers import Caller, no_such_repository
from sessions.models import Watch

URI_PREFIX = "repomcp://status/v1/"
DEFAULT_INTERVAL_S = 15
SHORTEST_INTERVAL_S = 5
LONGEST_INTERVAL_S = 300
# A stream renews this for as long as it is open.
_LEASE = timedelta(seconds=4)


class Gone(Refusal):
    """The checkout was removed, which is no revocation."""


@dataclass(frozen=True)
class Target:
    location: Location
    # None for a checkout that discovery sees, and that is not registered.
    repository: Repository | None

    @property
    def name(self) -> str:
        return self.repository.name if self.repository else ""

    @cached_property
    def _registered(self) -> dict[str, Repository]:
        return {each.path: each for each in Repository.objects.filter(common_dir=self.location.common_dir)}

    def reaches(self, caller: Caller, root: str) -> bool:
        if self.repository:
            owner = self._registered.get(root, self.repository)
            return owner.enabled and caller.boundary.reaches(owner, root)
        return caller.boundary.reaches_folder(root) and any(
            is_within(root, each.path) for each in RootFolder.objects.all()
        )


def find_target(caller: Caller, given: str) -> Target:
    """By name or path. What is disabled or out of reach looks like what does not exist."""
    target = None
    if repository := find_repository(given):
        if repository.enabled and caller.boundary.reaches(repository):
            target = Target(
                repository.location if given == repository.name else find_worktree(repository, given), repository
            )
    elif (
        given.startswith(("/", "~"))
        and is_safe_name(given)
        and (location := enclosing_checkout(os.path.expanduser(given)))
    ):
        target = Target(location, None) if is_safe_name(location.root) else None
    if target is None or not target.reaches(caller, target.location.root):
        raise no_such_repository(given)
    return target


def start_watch(caller: Caller, target: Target, interval_s: int) -> Watch:
    _require_permissions(caller)
    row, values = status_row(target.location), {"interval_s": interval_s, "name": target.name}
    return Watch.objects.update_or_create(session=caller.session, status=row, defaults=values)[0]


def authorized_watch(caller: Caller, uri: str) -> Watch:
    """Checked anew each time, as if the session were asking for the first time."""
    _require_permissions(caller)
    watches = Watch.objects.filter(session=caller.session).select_related("status")
    watch = watches.filter(pk=one_line(uri.removeprefix(URI_PREFIX))).first()
    if watch and locate(watch.status.root) != watch.status.location:
        raise Gone(Code.NOT_FOUND, "That checkout is gone. Watch another.")
    if watch is None or find_target(caller, watch.status.root).location != watch.status.location:
        raise Refusal(Code.NOT_FOUND, "This session has no such resource. Get one from watch_repository.")
    return watch


def keep_watching(watch: Watch) -> None:
    now = timezone.now()
    if watch.watched_until is None or watch.watched_until < now + _LEASE / 2:
        Watch.objects.filter(pk=watch.pk).update(watched_until=now + _LEASE)


def poll_watched() -> None:
    now = timezone.now()
    for row in CheckoutStatus.objects.filter(watch__watched_until__gt=now).annotate(every=Min("watch__interval_s")):
        ask_for_poll(row, now - timedelta(seconds=row.every))


def _require_permissions(caller: Caller) -> None:
    for permission in (Permission.STATUS_SUBSCRIBE, Permission.FORGE_READ, Permission.METADATA_READ):
        caller.require(permission)
