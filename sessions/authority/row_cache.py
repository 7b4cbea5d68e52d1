"""A fast path for the queries that every call repeats."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, TypeVar

from django.db import connection
from django.db.models import Model, QuerySet

M = TypeVar("M", bound=Model)

_KEY_PLACEHOLDER = "the row cache's key"
_MAX_ENTRIES = 1024


class RowCache(Generic[M]):
    """A callable that returns the model for a key, or None. It queries the database every time, so it is never stale.

    It saves compiling the query and building the models, which cost ten times as much as running the SQL: the
    models are built again only if the row has changed. They are shared between threads, so do not modify them.
    """

    def __init__(self, query: Callable[[str], QuerySet[M]]) -> None:
        self._query = query
        self._entries: dict[str, tuple[Any, M]] = {}

    def __call__(self, key: str) -> M | None:
        row = self._fetch_row(key)
        if row is None:
            return None
        cached_row, cached_model = self._entries.get(key, (None, None))
        if cached_row == row:
            return cached_model
        model = self._query(key).first()
        # The row may have changed between the two queries. If so, the model must not be cached under it.
        if model is not None and self._fetch_row(key) == row:
            if len(self._entries) >= _MAX_ENTRIES:
                self._entries.clear()
            self._entries[key] = (row, model)
        return model

    @cached_property
    def _compiled(self) -> tuple[str, tuple[Any, ...]]:
        return self._query(_KEY_PLACEHOLDER).order_by().query.sql_with_params()

    def _fetch_row(self, key: str) -> Any:
        sql, parameters = self._compiled
        with connection.cursor() as cursor:
            cursor.execute(sql, [key if value == _KEY_PLACEHOLDER else value for value in parameters])
            rows = cursor.fetchall()
        return rows[0] if rows else None
