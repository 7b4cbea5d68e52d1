"""Writes the record. Each row is sealed together with the one before it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from django.db import connection, transaction
from django.utils import timezone

from policies.base.signing import sign
from policies.base.text import one_line
from policies.rules.masking import mask

OK = "ok"
SEALED_COLUMNS = ("via", "session_id", "session", "tool", "repository", "outcome", "detail", "duration_ms")


@dataclass(frozen=True, slots=True)
class Actor:
    via: str
    session_id: str = ""
    name: str = ""


ADMIN = Actor("admin")
CLI = Actor("cli")
SYSTEM = Actor("system")
ANONYMOUS = Actor("anonymous")


def record(
    *,
    actor: Actor,
    tool: str,
    repository: str = "",
    paths: Iterable[str] = (),
    outcome: str = OK,
    detail: str = "",
    duration_ms: int = 0,
) -> None:
    """Adds a row, in the caller's transaction if there is one. In SQL, because every call pays for it."""
    detail = detail and one_line(mask(detail[:4000]), 500)
    values = (
        actor.via,
        actor.session_id,
        actor.name,
        one_line(tool, 64),
        repository,
        str(outcome),
        detail,
        duration_ms,
    )
    listed = sorted(set(paths))
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        cursor.execute("SELECT start_id, start_seal, last_id, last_seal, seal FROM policies_auditchain")
        *ends, ends_seal = cursor.fetchone()
        row_id, time = ends[2] + 1, timezone.now()
        seal = seal_row(ends[3], row_id, time, listed, values)
        cursor.execute(
            f"INSERT INTO policies_auditevent (id, time, paths, seal, {', '.join(SEALED_COLUMNS)}) "
            f"VALUES ({', '.join(['%s'] * 12)})",
            [row_id, connection.ops.adapt_datetimefield_value(time), json.dumps(listed), seal, *values],
        )
        if listed:
            indexed = [(row_id, key) for key in {path_key(path) for path in listed}]
            cursor.executemany("INSERT INTO policies_auditpath (event_id, path) VALUES (%s, %s)", indexed)
        # Ends that were tampered with stay unsealed: a later row must not vouch for them.
        resealed = seal_ends(ends[0], ends[1], row_id, seal) if ends_seal == seal_ends(*ends) else ""
        cursor.execute(
            "UPDATE policies_auditchain SET last_id = %s, last_seal = %s, seal = %s", [row_id, seal, resealed]
        )


def path_key(path: str) -> str:
    """Short enough for any database's index."""
    return path[-600:]


def seal_row(previous: str, row_id: int, time: datetime, paths: list[str], values: Iterable[object]) -> str:
    return sign("audit row", previous, row_id, time.isoformat(), paths, *values)


def seal_ends(start_id: int, start_seal: str, last_id: int, last_seal: str) -> str:
    return sign("audit ends", start_id, start_seal, last_id, last_seal)
