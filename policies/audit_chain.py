"""Checks the audit chain."""

from dataclasses import dataclass

from policies.audit import SEALED_COLUMNS, seal_ends, seal_row
from policies.models import AuditChain, AuditEvent


@dataclass(frozen=True)
class Verification:
    rows: int
    problem: str | None = None


def start_chain() -> None:
    AuditChain.objects.get_or_create(pk=1, defaults={"seal": seal_ends(0, "", 0, "")})


def verify_chain() -> Verification:
    chain = AuditChain.objects.first()
    if chain is None or chain.seal != seal_ends(chain.start_id, chain.start_seal, chain.last_id, chain.last_seal):
        return Verification(0, "The record of where the chain starts and ends was altered.")
    expected, previous = chain.start_id + 1, chain.start_seal
    for row in AuditEvent.objects.filter(id__lte=chain.last_id).order_by("id").iterator(chunk_size=2000):
        checked = expected - chain.start_id - 1
        if row.id != expected:
            return Verification(
                checked, f"Row {expected} was removed." if row.id > expected else f"Row {row.id} was added."
            )
        if row.seal != seal_row(previous, row.id, row.time, row.paths, (getattr(row, c) for c in SEALED_COLUMNS)):
            return Verification(checked, f"Row {row.id} was altered.")
        expected, previous = expected + 1, row.seal
    checked = expected - chain.start_id - 1
    if previous != chain.last_seal:
        return Verification(checked, f"Row {expected} was removed.")
    # The rows are read first: one that a running server adds meanwhile is then within the chain's new end.
    newest = AuditEvent.objects.first()
    if newest and newest.id > AuditChain.objects.get().last_id:
        return Verification(checked, f"Row {newest.id} was added.")
    return Verification(checked)
