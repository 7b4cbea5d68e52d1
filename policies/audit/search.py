"""Finds audit rows. A page costs the same however long the record is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import connection
from django.db.models import Count, F, Max, Min, Q, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.utils import timezone

from policies.audit.recording import OK, path_key
from policies.base.text import one_line
from policies.models import AuditChain, AuditEvent, AuditPath

REFUSED = "refused"
# Conditions that no index serves are tried on this many rows a page.
ROWS_EXAMINED = 10_000


@dataclass(frozen=True)
class AuditPage:
    events: list[AuditEvent]
    # Where the next page starts, if there may be one.
    older: int | None


@dataclass(frozen=True)
class AuditFilter:
    session: str = ""
    repository: str = ""
    tool: str = ""
    outcome: str = ""
    path: str = ""
    text: str = ""
    since: datetime | None = None
    until: datetime | None = None

    def page(self, size: int, *, before: int | None = None) -> AuditPage:
        ids, others = self._plan(before)
        if not others:
            found = list(AuditEvent.objects.filter(id__in=list(ids[: size + 1])))
            return AuditPage(found[:size], found[size - 1].id if len(found) > size else None)
        found = list(_events().filter(others, id__in=ids[:ROWS_EXAMINED])[: size + 1])
        if len(found) > size:
            return AuditPage(found[:size], found[size - 1].id)
        edge = list(ids[ROWS_EXAMINED - 1 : ROWS_EXAMINED + 1])
        return AuditPage(found, edge[0] if len(edge) == 2 else None)

    def newest(self, count: int) -> list[AuditEvent]:
        return list(self._all()[:count])

    def oldest_first(self) -> Iterator[AuditEvent]:
        last = 0
        while batch := list(self._all().filter(id__gt=last).order_by("id")[:2000]):
            yield from batch
            last = batch[-1].id

    def files_that_left(self) -> Any:
        """Each file whose content was returned, how often and when."""
        paths: QuerySet[Any] = AuditPath.objects.filter(event__in=self._all().order_by().values("id"))
        totals = {"times": Count("event"), "first": Min("event__time"), "last": Max("event__time")}
        return paths.values("path", repository=F("event__repository")).annotate(**totals).order_by("-last", "path")

    def _all(self) -> QuerySet[AuditEvent]:
        ids, others = self._plan(None)
        return _events().filter(others, id__in=ids) if self != AuditFilter() else AuditEvent.objects.all()

    def _plan(self, before: int | None) -> tuple[QuerySet[Any], Q]:
        """Ids, newest first, from the one index that probably narrows most; and the other conditions."""
        by_id = re.fullmatch("[0-9a-f]{12}", self.session)
        wanted = {"session_id": self.session if by_id else "", "outcome": self.outcome, "tool": self.tool}
        wanted |= {"repository": self.repository, "session": "" if by_id else self.session}
        conditions = {column: one_line(value) for column, value in wanted.items() if value}
        rows: QuerySet[Any] = AuditEvent.objects.all()
        key = "event_id" if self.path else "id"
        if self.path:
            rows = AuditPath.objects.filter(path=path_key(one_line(self.path)))
        elif lead := next((column for column in conditions if column != "session"), None):
            rows = rows.filter(_equals(lead, conditions.pop(lead)))
        bounds = {"gte": self.since and _first_id_from(self.since), "lt": self.until and _first_id_from(self.until)}
        rows = rows.filter(**{f"{key}__{side}": bound for side, bound in bounds.items() if bound})
        rows = rows.filter(**{f"{key}__lt": before}) if before else rows
        others = Q(*(_equals(column, value, unindexed=True) for column, value in conditions.items()))
        return rows.order_by(f"-{key}").values_list(key, flat=True), others & self._text_condition()

    def _text_condition(self) -> Q:
        columns = ("session", "tool", "repository", "outcome", "detail", "paths")
        return Q(*(Q((f"{c}__icontains", one_line(self.text))) for c in columns if self.text), _connector=Q.OR)


def rows_by_hour(hours: int) -> list[tuple[datetime, int]]:
    """Ids have no gaps, so each hour's count is the difference of two of them."""
    top = timezone.localtime().replace(minute=0, second=0, microsecond=0)
    starts = [top - timedelta(hours=back) for back in range(hours - 1, -1, -1)]
    first_from = "COALESCE((SELECT id FROM policies_auditevent WHERE time >= %s ORDER BY time LIMIT 1), last_id + 1)"
    with connection.cursor() as cursor:
        times = [connection.ops.adapt_datetimefield_value(start) for start in starts]
        cursor.execute(f"SELECT {', '.join([first_from] * hours)}, last_id + 1 FROM policies_auditchain", times)
        ids = cursor.fetchone()
    return [(start, max(ids[number + 1] - ids[number], 0)) for number, start in enumerate(starts)]


def last_row_id() -> int:
    return AuditChain.objects.values_list("last_id", flat=True).first() or 0


def _events() -> QuerySet[AuditEvent]:
    # Behind an expression, a column can't lure the database away from the index that we chose.
    columns = ("session_id", "session", "outcome", "tool", "repository")
    return AuditEvent.objects.alias(**{f"plain_{c}": Concat(c, Value(""), output_field=TextField()) for c in columns})


def _equals(column: str, value: str, *, unindexed: bool = False) -> Q:
    name = f"plain_{column}" if unindexed else column
    return ~Q((name, OK)) if (column, value) == ("outcome", REFUSED) else Q((name, value))


def _first_id_from(time: datetime) -> int:
    first = AuditEvent.objects.filter(time__gte=time).order_by("time").values_list("id", flat=True).first()
    return first or last_row_id() + 1
