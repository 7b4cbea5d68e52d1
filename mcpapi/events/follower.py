"""Turns changes in watched checkouts into events. Each is authorized, and recorded, as it is sent."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.utils import timezone

from policies import audit
from repos.forge.polling import ask_for_poll, snapshot_of
from sessions.access.watches import Gone, authorized_watch, keep_watching
from sessions.callers import Credential, authenticate

Snapshot = dict[str, Any]

GONE = "gone"


@dataclass(frozen=True)
class Event:
    uri: str
    kind: str
    snapshot: Snapshot


@dataclass
class Follower:
    credential: Credential
    # What was last sent for each resource.
    sent: dict[str, Snapshot | None] = field(default_factory=dict)
    asked_at: datetime = field(default_factory=timezone.now)

    def news(self) -> list[Event]:
        """It blocks. It raises a Refusal once the session may no longer follow all of this."""
        caller, events = authenticate(self.credential), list[Event]()
        for uri, before in list(self.sent.items()):
            try:
                watch = authorized_watch(caller, uri)
            except Gone:
                self.sent.pop(uri, None)
                events.append(Event(uri, GONE, {}))
                continue
            keep_watching(watch)
            # The first snapshot must not be one that was left over from an earlier watcher.
            if before is None and (watch.status.polled_at is None or watch.status.polled_at < self.asked_at):
                ask_for_poll(watch.status, self.asked_at)
                continue
            now = snapshot_of(watch.status)
            if watch.status.polled_at and (kinds := list(_kinds(before, now))) and uri in self.sent:
                audit.record(
                    actor=caller.session.actor, tool="status event", repository=watch.name, detail=" ".join(kinds)
                )
                self.sent[uri] = now
                events += [Event(uri, kind, now) for kind in kinds]
        return events


def _kinds(before: Snapshot | None, now: Snapshot) -> Iterator[str]:
    if before is None:
        yield "snapshot"
        return
    parts = {"local": "repository.status", "ci": "ci.status", "merge_conflict": "merge.conflict"}
    parts |= {"change_request": "change_request.state", "provider_available": "snapshot"}
    yield from (kind for part, kind in parts.items() if before[part] != now[part])
    if any(review not in before["reviews"]["latest"] for review in now["reviews"]["latest"]):
        yield "review.submitted"
    if any(before["reviews"][name] != now["reviews"][name] for name in ("decision", "blocking_reason")):
        yield "review.blocking"
