"""The repositories that one WebSocket connection has subscribed to."""

from django.utils import timezone

from mcpapi.events.follower import Follower
from policies import audit
from policies.audit.facts import safe_text
from policies.refusal import Code, Refusal
from sessions.access import watches
from sessions.callers import Caller, Credential, authenticate
from sessions.models import Watch

MAX_REPOSITORIES = 10
_MAX_NAMES_PER_RESOURCE = 8


class Subscriptions:
    """The repositories that one WebSocket follows, by the client's names for them. `follower` finds their changes.

    `subscribe` and `unsubscribe` block, so run them in a thread.
    """

    def __init__(self, credential: Credential) -> None:
        self.follower = Follower(credential)
        self._credential = credential
        # A client can refer to one checkout by several names and paths. Replies use the first.
        self._names_by_uri: dict[str, list[str]] = {}

    def names(self) -> list[str]:
        """Returns the client's name for each repository that it follows."""
        return [names[0] for names in self._names_by_uri.values()]

    def name_of(self, uri: str) -> str:
        """Returns the client's name for a resource, or "" if it has unsubscribed."""
        names = self._names_by_uri.get(uri)
        return names[0] if names else ""

    def subscribe(self, names: list[str], interval_s: int) -> None:
        """Follows each repository in turn, with an audit row each. Raises a Refusal at the first that it can't."""
        caller = authenticate(self._credential)
        actor = caller.session.actor
        self.follower.subscribed_at = timezone.now()
        # A request without a name is refused and audited like one with an unknown name.
        for name in names or [""]:
            try:
                watch = self._start_watch(caller, name, interval_s)
            except Refusal as refusal:
                audit.record(
                    actor=actor,
                    tool="status subscribe",
                    repository=safe_text(name),
                    outcome=refusal.code,
                    rule=refusal.rule,
                )
                raise
            audit.record(actor=actor, tool="status subscribe", repository=watch.name)
            self._add(watches.URI_PREFIX + watch.pk, name)

    def unsubscribe(self, names: list[str]) -> None:
        """Stops following the named repositories, or all of them if `names` is empty."""
        authenticate(self._credential)
        for uri, known_names in list(self._names_by_uri.items()):
            if not names or any(name in known_names for name in names):
                self.remove(uri)

    def remove(self, uri: str) -> None:
        self._names_by_uri.pop(uri, None)
        self.follower.last_sent.pop(uri, None)

    def _start_watch(self, caller: Caller, name: str, interval_s: int) -> Watch:
        watch = watches.start_watch(caller, watches.find_target(caller, name), interval_s)
        is_new = watches.URI_PREFIX + watch.pk not in self._names_by_uri
        if is_new and len(self._names_by_uri) >= MAX_REPOSITORIES:
            problem = f"A connection can follow at most {MAX_REPOSITORIES} repositories. Unsubscribe from one first."
            raise Refusal(Code.TOO_LARGE, problem)
        return watch

    def _add(self, uri: str, name: str) -> None:
        known_names = self._names_by_uri.get(uri, [])
        if name not in known_names:
            self._names_by_uri[uri] = [*known_names, name][-_MAX_NAMES_PER_RESOURCE:]
        self.follower.last_sent[uri] = None
