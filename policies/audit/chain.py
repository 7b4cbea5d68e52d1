"""Verifies the audit log's hash chain, and removes old rows in a way that keeps it verifiable."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from django.db import transaction

from policies import audit
from policies.audit.recording import SEALED_COLUMNS, index_entries, seal_header, seal_row
from policies.base.text import counted
from policies.models import AuditChain, AuditEvent, AuditPath
from policies.refusal import Code, Refusal

_BATCH_ROWS = 5000


@dataclass(frozen=True)
class Verification:
    """Holds the number of rows in the chain and its first problem, which is None if the chain is intact."""

    rows: int
    problem: str | None = None


def start_chain() -> None:
    """Creates the header of an empty chain, unless a header exists."""
    AuditChain.objects.get_or_create(pk=1, defaults={"seal": seal_header(0, "", 0, "")})


def verify_chain() -> Verification:
    """Checks that no row was altered, removed or added. A server may append or trim rows meanwhile."""
    header = AuditChain.objects.first()
    if header is None or not _header_is_valid(header):
        return Verification(0, "The record of where the chain starts and ends was altered.")
    problem, seal = _verify_rows(header, header.last_id)

    # Read the rows before the header, so that a row appended in between is within the header's range.
    oldest = AuditEvent.objects.order_by("id").first()
    newest = AuditEvent.objects.order_by("-id").first()
    current_header = AuditChain.objects.get()
    was_trimmed = current_header.start_id != header.start_id
    if was_trimmed:
        return verify_chain()

    row_count = header.last_id - header.start_id
    if problem:
        return Verification(row_count, problem)
    if seal != header.last_seal:
        return Verification(row_count, f"Row {header.last_id} was altered.")
    for row in (oldest, newest):
        if row and not current_header.start_id < row.id <= current_header.last_id:
            return Verification(row_count, f"Row {row.id} was added.")
    return Verification(row_count)


def trim_chain(*, before: datetime, actor: audit.Actor) -> int:
    """Removes the rows older than `before`, and returns their number.

    Raises a Refusal if they don't verify, so that retention can't hide an altered row.
    """
    header = AuditChain.objects.get()
    last_expired = AuditEvent.objects.filter(time__lt=before).order_by("-time").first()
    if last_expired is None:
        return 0
    problem, start_seal = _verify_rows(header, last_expired.id)
    with transaction.atomic():
        current_header = AuditChain.objects.get()
        if problem or not _header_is_valid(current_header) or current_header.start_id != header.start_id:
            raise Refusal(Code.CONFLICT, "The audit chain does not verify, so no row was removed. Run audit verify.")
        header_seal = seal_header(last_expired.id, start_seal, current_header.last_id, current_header.last_seal)
        AuditChain.objects.update(start_id=last_expired.id, start_seal=start_seal, seal=header_seal)
        AuditPath.objects.filter(event_id__lte=last_expired.id).delete()
        removed, _ = AuditEvent.objects.filter(id__lte=last_expired.id).delete()
        audit.record(actor=actor, tool="audit trim", detail=f"{counted(removed, 'row')}, up to {before:%Y-%m-%d}")
    return removed


def _header_is_valid(header: AuditChain) -> bool:
    return header.seal == seal_header(header.start_id, header.start_seal, header.last_id, header.last_seal)


def _verify_rows(header: AuditChain, last_id: int) -> tuple[str | None, str]:
    """Recomputes the seals from the chain's start up to `last_id`. Returns the first problem and the last seal."""
    seal = header.start_seal
    for batch_start in range(header.start_id + 1, last_id + 1, _BATCH_ROWS):
        batch_end = min(batch_start + _BATCH_ROWS, last_id + 1)
        rows = {row.id: row for row in AuditEvent.objects.filter(id__gte=batch_start, id__lt=batch_end)}
        index = _read_index(batch_start, batch_end)
        for row_id in range(batch_start, batch_end):
            row = rows.get(row_id)
            if row is None:
                return f"Row {row_id} was removed.", seal
            values = [getattr(row, column) for column in SEALED_COLUMNS]
            seal = seal_row(seal, row.id, row.time, row.paths, values)
            if row.seal != seal or index[row_id] != index_entries(row.paths, row.named_paths):
                return f"Row {row_id} was altered.", seal
    return None, seal


def _read_index(first_id: int, end_id: int) -> dict[int, dict[str, bool | None]]:
    """Returns the path index's entries for each row from `first_id` up to, but not including, `end_id`."""
    index: dict[int, dict[str, bool | None]] = defaultdict(dict)
    entries = AuditPath.objects.filter(event_id__gte=first_id, event_id__lt=end_id)
    for row_id, key, name_only in entries.values_list("event", "path", "name_only"):
        index[row_id][key] = name_only
    return index
