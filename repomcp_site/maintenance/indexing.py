"""Keeps the indexes of the repositories in use current, in the background."""

import logging
import time
from collections.abc import Iterator

from django.db.models import F

from policies.refusal import Refusal
from repos.checkout import Checkout
from repos.checkout.registry import open_checkout
from repos.git.location import Location
from repos.index.reader import Unreadable, store_of
from repos.index.upkeep import check_integrity, update_index
from repos.models import Repository
from repos.queries.context.history import history_of
from sessions.models import Workspace

# Each costs memory and a watcher. The others catch up when they are next opened.
_KEPT_CURRENT = 8
_RETRY_AFTER_S = 60
# Where nothing reports changes, looking means reading every folder, so it gets only this share of the time.
_SWEEP_SHARE = 50

logger = logging.getLogger(__name__)
_checked: set[str] = set()
_next_turn: dict[tuple[Location, str], float] = {}


def keep_indexes() -> None:
    for repository, location, commit in dict.fromkeys(_in_use()):
        if time.monotonic() >= _next_turn.get((location, commit), 0):
            _next_turn.pop((location, commit), None)
            try:
                pause = _update(open_checkout(repository, location).at(commit))
            except (Refusal, OSError, Unreadable) as error:
                logger.info("The index of %s must wait: %s", repository.name, error)
                pause = _RETRY_AFTER_S
            if pause:
                _next_turn[location, commit] = time.monotonic() + pause


def _update(checkout: Checkout) -> float:
    began = time.monotonic()
    watched = checkout.listing and (checkout.commit or checkout.tree.inventory.watched)
    pause = 0 if watched else _SWEEP_SHARE * (time.monotonic() - began)
    if (repository := checkout.tree.location.common_dir) not in _checked:
        _checked.add(repository)
        check_integrity(checkout)
    update_index(checkout)
    # So that no call has to wait for it.
    history_of(checkout)
    return pause


def _in_use() -> Iterator[tuple[Repository, Location, str]]:
    for workspace in Workspace.objects.live().select_related("repository__policy")[:_KEPT_CURRENT]:
        yield workspace.repository, workspace.location, workspace.head
    enabled = Repository.objects.filter(enabled=True).select_related("policy")
    for number, repository in enumerate(enabled.order_by(F("last_used_at").desc(nulls_last=True), "-id")[:64]):
        if number < _KEPT_CURRENT or not store_of(repository.location).progress().ready:
            yield repository, repository.location, ""
