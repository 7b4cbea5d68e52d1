"""Cursors: short ids for the next page of a call. A cursor works only in its own workspace."""

import json
from datetime import timedelta
from typing import Any

from django.db import connection
from django.utils import timezone

from policies.base.signing import sign
from policies.base.text import one_line
from policies.refusal import Code, Refusal
from sessions.models import Cursor, Workspace


def save_cursor(workspace: Workspace, call: dict[str, Any]) -> str:
    """Stores a paged call with its next position, and returns the cursor's id. Raw SQL keeps long reads fast."""
    stored = json.dumps(call, sort_keys=True)
    cursor_id = "c" + sign("cursor", workspace.id, stored)[:15]
    expires_at = timezone.now() + timedelta(hours=workspace.repository.policy.parsed.limits.cursor_ttl_hours)
    with connection.cursor() as database:
        database.execute(
            "INSERT INTO agent_sessions_cursor (id, workspace_id, call, expires_at) VALUES (%s, %s, %s, %s) "
            "ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at",
            [cursor_id, workspace.id, stored, connection.ops.adapt_datetimefield_value(expires_at)],
        )
    return cursor_id


def load_cursor(workspace: Workspace, cursor_id: str) -> dict[str, Any]:
    """Returns the call and position that `save_cursor` stored for this workspace. Refuses an unknown or expired id."""
    if cursor_id.isdigit():
        raise Refusal(Code.CURSOR_INVALID, "That is a job's cursor. Give it to exec_poll, with the job_id.")
    cursor_id = one_line(cursor_id.strip().removeprefix("cursor="), 64)
    cursor = Cursor.objects.filter(workspace=workspace, pk=cursor_id).first()
    if cursor is None:
        raise Refusal(Code.CURSOR_INVALID, "This workspace has no such cursor. Make the first call again.")
    if cursor.expires_at <= timezone.now():
        raise Refusal(Code.CURSOR_INVALID, "This cursor has expired. Make the first call again.")
    call: dict[str, Any] = json.loads(cursor.call)
    return call
