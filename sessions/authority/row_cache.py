"""Look-ups that every call repeats."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

from django.db import connection
from django.db.models import Model, QuerySet

M = TypeVar("M", bound=Model)

_KEY = "the look-up's key"
_MAX_REMEMBERED = 1024


class RowCache(Generic[M]):
    """Asks the database every time, but builds the models again only when the row has changed.

    Compiling a query and its joined models costs ten times what running it does. What this returns is
    shared between threads: read it, and make changes through a queryset.
    """

    def __init__(self, query: Callable[[str], QuerySet[M]]) -> None:
        self._query = query
        self._remembered: dict[str, tuple[Any, M]] = {}

    def __call__(self, key: str) -> M | None:
        row = self._row(key)
        if row is None:
            return None
        remembered = self._remembered.get(key)
        if remembered and remembered[0] == row:
            return remembered[1]
        found = self._query(key).first()
        if found is not None and self._row(key) == row:
            if len(self._remembered) >= _MAX_REMEMBERED:
                self._remembered.clear()
            self._remembered[key] = (row, found)
        return found

    @cached_property
    def _compiled(self) -> tuple[str, tuple[Any, ...]]:
        return self._query(_KEY).order_by().query.sql_with_params()

    def _row(self, key: str) -> Any:
        sql, parameters = self._compiled
        with connection.cursor() as cursor:
            cursor.execute(sql, [key if value == _KEY else value for value in parameters])
            rows = cursor.fetchall()
        return rows[0] if rows else None
