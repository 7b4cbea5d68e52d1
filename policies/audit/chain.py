"""Checks the audit chain, and shortens it so that it stays checkable."""

from dataclasses import dataclass
from datetime import datetime

from django.db import transaction

from policies import audit
from policies.audit.recording import SEALED_COLUMNS, path_key, seal_ends, seal_row
from policies.base.text import counted
from policies.models import AuditChain, AuditEvent, AuditPath
from policies.refusal import Code, Refusal

_BATCH = 5000


@dataclass(frozen=True)
class Verification:
    rows: int
    problem: str | None = None


def start_chain() -> None:
    AuditChain.objects.get_or_create(pk=1, defaults={"seal": seal_ends(0, "", 0, "")})


def verify_chain() -> Verification:
    chain = AuditChain.objects.first()
    if chain is None or not _ends_are_sealed(chain):
        return Verification(0, "The record of where the chain starts and ends was altered.")
    rows = chain.last_id - chain.start_id
    problem, seal = _walk(chain, chain.last_id)
    # The newest row is read first: one that a running server adds meanwhile is then within the chain's new end.
    oldest, newest, now = AuditEvent.objects.last(), AuditEvent.objects.first(), AuditChain.objects.get()
    if now.start_id != chain.start_id:
        return verify_chain()
    if not problem and seal != chain.last_seal:
        problem = f"Row {chain.last_id} was altered."
    strays = [row.id for row in (oldest, newest) if row and not now.start_id < row.id <= now.last_id]
    return Verification(rows, problem or (f"Row {strays[0]} was added." if strays else None))


def trim_chain(*, before: datetime, actor: audit.Actor) -> int:
    """Removes the rows older than this. It checks them first, so that retention can't hide an altered one."""
    chain, last = AuditChain.objects.get(), AuditEvent.objects.filter(time__lt=before).order_by("-time").first()
    if last is None:
        return 0
    problem, seal = _walk(chain, last.id)
    with transaction.atomic():
        current = AuditChain.objects.get()
        if problem or not _ends_are_sealed(current) or current.start_id != chain.start_id:
            raise Refusal(Code.CONFLICT, "The audit chain does not verify, so no row was removed. Run audit verify.")
        ends = seal_ends(last.id, seal, current.last_id, current.last_seal)
        AuditChain.objects.update(start_id=last.id, start_seal=seal, seal=ends)
        AuditPath.objects.filter(event_id__lte=last.id).delete()
        removed = AuditEvent.objects.filter(id__lte=last.id).delete()[0]
        audit.record(actor=actor, tool="audit trim", detail=f"{counted(removed, 'row')}, up to {before:%Y-%m-%d}")
    return removed


def _ends_are_sealed(chain: AuditChain) -> bool:
    return chain.seal == seal_ends(chain.start_id, chain.start_seal, chain.last_id, chain.last_seal)


def _walk(chain: AuditChain, last_id: int) -> tuple[str | None, str]:
    """The first problem from the start up to this row, and that row's seal."""
    seal = chain.start_seal
    for first in range(chain.start_id + 1, last_id + 1, _BATCH):
        ids = range(first, min(first + _BATCH, last_id + 1))
        rows = {row.id: row for row in AuditEvent.objects.filter(id__gte=ids[0], id__lte=ids[-1])}
        indexed = set(
            AuditPath.objects.filter(event_id__gte=ids[0], event_id__lte=ids[-1]).values_list("event", "path")
        )
        for row_id in ids:
            if (row := rows.get(row_id)) is None:
                return f"Row {row_id} was removed.", seal
            seal = seal_row(seal, row.id, row.time, row.paths, (getattr(row, column) for column in SEALED_COLUMNS))
            if row.seal != seal or any((row_id, path_key(path)) not in indexed for path in row.paths):
                return f"Row {row_id} was altered.", seal
    return None, seal
