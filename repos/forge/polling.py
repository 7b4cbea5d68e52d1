"""One row of status for each checkout, however many watch it. The worker fills it in."""

import time
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from policies.refusal import Refusal
from repos.forge.lookup import find_request, route_of
from repos.forge.program import forge_deadline
from repos.forge.vocabulary import ForgeError, without_request
from repos.git.location import Location
from repos.git.worktree_status import git_at, local_status
from repos.models import CheckoutStatus, Repository
from repos.system.task_queue import enqueue
from repos.system.wakeups import wake

_OWNERS_INTERVAL = timedelta(seconds=60)
_CLAIM = timedelta(seconds=90)
_FIRST_PAUSE_S = 10
_RATE_LIMIT_PAUSE_S = 120
_LONGEST_PAUSE_S = 900


def status_row(location: Location) -> CheckoutStatus:
    place = {"git_dir": location.git_dir, "common_dir": location.common_dir}
    row = CheckoutStatus.objects.filter(root=location.root, **place).first()
    return row or CheckoutStatus.objects.update_or_create(root=location.root, defaults={**place, "forge": {}})[0]


def note_local(location: Location, local: dict[str, Any]) -> CheckoutStatus:
    row = status_row(location)
    with transaction.atomic():
        rows = CheckoutStatus.objects.filter(pk=row.pk)
        # Another branch has another request.
        if row.local.get("branch") != local["branch"]:
            rows.update(forge={}, polled_at=None)
        rows.update(local=local, observed_at=timezone.now())
        if row.local != local:
            wake()
    return rows.get()


def ask_for_poll(row: CheckoutStatus, since: datetime) -> None:
    if _due(row.pk, since).exists():
        enqueue("poll_forge", row.pk, since.isoformat())


def poll_forge(row_id: int, since: str) -> None:
    began, rows = timezone.now(), CheckoutStatus.objects.filter(pk=row_id)
    if not _due(row_id, since).update(claimed_until=began + _CLAIM):
        return
    learned: dict[str, Any] = {}
    try:
        row = rows.get()
        row = note_local(row.location, local_status(row.location))
        if not (row.forge and row.paused_until and row.paused_until > began):
            with forge_deadline(time.monotonic() + _CLAIM.total_seconds() / 2):
                learned = _ask_forge(row)
            if row.local["branch"] != local_status(row.location)["branch"]:
                learned = {"forge": {}}
    except Refusal:
        learned = {"forge": _unavailable(None, "The checkout can't be read.")}
    finally:
        rows.update(claimed_until=None, polled_at=began, **learned)
        wake()


def snapshot_of(row: CheckoutStatus) -> dict[str, Any]:
    forge = row.forge or _unavailable(None, "The forge has not answered yet.")
    local = {name: value for name, value in row.local.items() if name != "head"}
    conflict = True if local.get("conflicted") else forge["merge_conflict"]
    return {
        "observed_at": row.observed_at and row.observed_at.isoformat(),
        **forge,
        "merge_conflict": conflict,
        "local": local,
    }


def _due(row_id: int, since: datetime | str) -> QuerySet[CheckoutStatus]:
    """The row, unless a poll has started since then or is under way."""
    unclaimed = Q(claimed_until=None) | Q(claimed_until__lt=timezone.now())
    return CheckoutStatus.objects.filter(unclaimed, Q(polled_at=None) | Q(polled_at__lt=since), pk=row_id)


def _ask_forge(row: CheckoutStatus) -> dict[str, Any]:
    route = route_of(git_at(row.location))
    try:
        forge, request = find_request(route)
    except ForgeError as error:
        pause_s = min(
            (_RATE_LIMIT_PAUSE_S if error.rate_limited else _FIRST_PAUSE_S) * 2 ** min(row.failures, 10),
            _LONGEST_PAUSE_S,
        )
        failed = _unavailable(route.source.as_json() if route else None, error.reason)
        if error.local:
            return {"forge": failed, "failures": 0, "paused_until": None}
        return {
            "forge": failed,
            "failures": row.failures + 1,
            "paused_until": timezone.now() + timedelta(seconds=pause_s),
        }
    found = request.as_snapshot(row.local["head"]) if request else without_request()
    return {
        "forge": {"identity": forge.project.as_json(), "provider_available": True, **found},
        "failures": 0,
        "paused_until": None,
    }


def _unavailable(identity: dict[str, str] | None, reason: str) -> dict[str, Any]:
    blank = without_request()
    unknown = {"ci": {**blank["ci"], "state": "unknown"}, "reviews": {**blank["reviews"], "decision": "unknown"}}
    return {"identity": identity, "provider_available": False, "provider_reason": reason, **blank, **unknown}


def refresh_stale(repositories: Iterable[Repository]) -> dict[str, CheckoutStatus]:
    """For a page that the owner is looking at, which counts as watching. Gives what is known now, by root."""
    shown, since = {each.path: each for each in repositories if each.enabled}, timezone.now() - _OWNERS_INTERVAL
    rows = {row.root: row for row in CheckoutStatus.objects.filter(root__in=shown)}
    for root, repository in shown.items():
        if root not in rows or not (polled_at := rows[root].polled_at) or polled_at < since:
            enqueue("poll_repository", repository.pk, since.isoformat())
    return rows


def poll_repository(repository_id: int, since: str) -> None:
    if repository := Repository.objects.filter(pk=repository_id, enabled=True).first():
        poll_forge(status_row(repository.location).pk, since)
