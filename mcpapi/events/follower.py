"""Turns changes in watched checkouts into events, authorizing and auditing each before it is sent."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.utils import timezone

from policies import audit
from repos.forge.polling import request_poll, snapshot_of
from sessions.access.watches import Gone, authorized_watch, keep_watching
from sessions.callers import Caller, Credential, authenticate
from sessions.models import Watch

Snapshot = dict[str, Any]

# The kind of event that says that a checkout no longer exists.
GONE = "gone"

# The kind of event that a change in each part of a snapshot causes.
_KIND_BY_PART = {
    "local": "repository.status",
    "ci": "ci.status",
    "merge_conflict": "merge.conflict",
    "change_request": "change_request.state",
    "provider_available": "snapshot",
}


@dataclass(frozen=True)
class Event:
    uri: str
    kind: str
    snapshot: Snapshot


@dataclass
class Follower:
    """Tracks the resources that one connection follows, and finds what has changed in them."""

    credential: Credential
    # The last snapshot sent for each resource URI, or None before the first.
    last_sent: dict[str, Snapshot | None] = field(default_factory=dict)
    subscribed_at: datetime = field(default_factory=timezone.now)

    def poll(self) -> list[Event]:
        """Returns and audits the events since the last poll, and keeps each checkout's forge being polled.

        Raises a Refusal if the session may no longer follow one of the resources. It blocks, so run it in a thread.
        """
        caller = authenticate(self.credential)
        events = []
        for uri, previous in list(self.last_sent.items()):
            try:
                watch = authorized_watch(caller, uri)
            except Gone:
                self.last_sent.pop(uri, None)
                events.append(Event(uri, GONE, {}))
                continue
            keep_watching(watch)
            events += self._events_for(caller, uri, watch, previous)
        return events

    def _events_for(self, caller: Caller, uri: str, watch: Watch, previous: Snapshot | None) -> list[Event]:
        polled_at = watch.status.polled_at
        # The first snapshot must not be one that was left over from an earlier watcher.
        if previous is None and (polled_at is None or polled_at < self.subscribed_at):
            request_poll(watch.status, self.subscribed_at)
            return []
        if polled_at is None:
            return []
        current = snapshot_of(watch.status)
        kinds = list(_event_kinds(previous, current))
        # Another thread may have unsubscribed during this poll.
        if not kinds or uri not in self.last_sent:
            return []
        audit.record(actor=caller.session.actor, tool="status event", repository=watch.name, detail=" ".join(kinds))
        self.last_sent[uri] = current
        return [Event(uri, kind, current) for kind in kinds]


def _event_kinds(previous: Snapshot | None, current: Snapshot) -> Iterator[str]:
    if previous is None:
        yield "snapshot"
        return
    for part, kind in _KIND_BY_PART.items():
        if previous[part] != current[part]:
            yield kind
    old_reviews = previous["reviews"]
    new_reviews = current["reviews"]
    if any(review not in old_reviews["latest"] for review in new_reviews["latest"]):
        yield "review.submitted"
    if any(old_reviews[name] != new_reviews[name] for name in ("decision", "blocking_reason")):
        yield "review.blocking"
