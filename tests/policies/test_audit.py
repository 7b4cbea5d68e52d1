import csv
import io
from datetime import timedelta

import pytest
from django.utils import timezone

from policies import audit
from policies.audit.chain import trim_chain, verify_chain
from policies.audit.disclosed import files_that_left
from policies.audit.export import as_csv
from policies.audit.search import AuditFilter, rows_by_hour
from policies.models import AuditChain, AuditEvent, AuditPath
from policies.quoting import Source, SourceKind
from policies.refusal import Refusal

ONE = audit.Actor("agent", "a" * 12, "one")
# A spreadsheet would run this name as a formula, and a terminal would clear its screen.
TWO = audit.Actor("agent", "b" * 12, "=1+1\x1b[2J")


@pytest.fixture
def rows(state):
    """Records rows 1 to 10: the odd ones by ONE, the even ones by TWO. Row 4 is a refusal."""
    for number in range(1, 11):
        audit.record(
            actor=ONE if number % 2 else TWO,
            tool="read_file",
            repository="r",
            sources={Source(SourceKind.FILE, f"{number % 3}.py"): 1},
            outcome="NOT_FOUND" if number == 4 else "ok",
            rule="missing" if number == 4 else "",
            detail=f"n{number}",
        )


@pytest.mark.parametrize(
    ("tamper", "problem"),
    [
        (lambda: AuditEvent.objects.filter(id=5).update(paths=[]), "Row 5 was altered."),
        (lambda: AuditEvent.objects.filter(id=5).update(session="two"), "Row 5 was altered."),
        (lambda: AuditEvent.objects.filter(id=4).update(facts="{}"), "Row 4 was altered."),
        (lambda: AuditEvent.objects.filter(id=4).update(facts="not JSON"), "Row 4 was altered."),
        (lambda: AuditEvent.objects.filter(id=5).update(facts=None), "Row 5 was altered."),
        (lambda: AuditPath.objects.filter(event_id=5).update(name_only=True), "Row 5 was altered."),
        (lambda: AuditPath.objects.create(event_id=5, path="added.py"), "Row 5 was altered."),
        (lambda: AuditPath.objects.filter(event_id=5).delete(), "Row 5 was altered."),
        (lambda: AuditEvent.objects.filter(id=5).delete(), "Row 5 was removed."),
        (lambda: AuditEvent.objects.filter(id=1).delete(), "Row 1 was removed."),
        (lambda: AuditEvent.objects.filter(id=10).delete(), "Row 10 was removed."),
        (lambda: AuditChain.objects.update(start_id=3), "The record of where the chain starts and ends was altered."),
    ],
)
def test_tampering_is_detected_even_after_more_rows(rows, tamper, problem):
    assert verify_chain().problem is None
    tamper()
    assert verify_chain().problem == problem
    audit.record(actor=ONE, tool="glob")
    assert verify_chain().problem == problem


def test_retention_keeps_the_chain_verifiable(rows):
    assert trim_chain(before=AuditEvent.objects.get(id=7).time, actor=audit.SYSTEM) == 6
    assert verify_chain().problem is None
    assert AuditEvent.objects.earliest("id").id == 7
    assert AuditEvent.objects.latest("id").tool == "audit trim"
    AuditEvent.objects.filter(id=7).delete()
    assert verify_chain().problem == "Row 7 was removed."


def test_retention_does_not_hide_an_altered_row(rows):
    AuditEvent.objects.filter(id=2).update(outcome="x")
    with pytest.raises(Refusal):
        trim_chain(before=timezone.now(), actor=audit.SYSTEM)
    assert AuditEvent.objects.count() == 10


@pytest.mark.parametrize(
    ("audit_filter", "ids"),
    [
        (AuditFilter(session="a" * 12), [9, 7, 5, 3, 1]),
        (AuditFilter(session="one", path="0.py"), [9, 3]),
        (AuditFilter(outcome="refused"), [4]),
        (AuditFilter(outcome="refused", session="b" * 12, repository="r", tool="read_file"), [4]),
        (AuditFilter(text="N1"), [10, 1]),
        (AuditFilter(until=timezone.now() - timedelta(days=1)), []),
        (AuditFilter(since=timezone.now() - timedelta(days=1), path="1.py"), [10, 7, 4, 1]),
    ],
)
def test_pages_find_every_matching_row(rows, monkeypatch, audit_filter, ids):
    monkeypatch.setattr("policies.audit.search.ROWS_EXAMINED", 3)
    pages = [audit_filter.page(2)]
    while pages[-1].older:
        pages.append(audit_filter.page(2, before=pages[-1].older))
    assert [event.id for page in pages for event in page.events] == ids
    assert [event.id for event in audit_filter.oldest_first()] == ids[::-1]


def test_served_files_and_hourly_activity_are_counted(rows):
    files = files_that_left(AuditFilter(session="a" * 12))
    assert {file["path"]: file["times"] for file in files} == {"0.py": 2, "1.py": 2, "2.py": 1}
    assert sum(count for _, count in rows_by_hour(24)) == 10


def test_csv_cells_cannot_run_as_formulas(rows):
    table = list(csv.DictReader(io.StringIO("".join(as_csv(AuditFilter().oldest_first())))))
    assert table[1]["session"] == "'=1+1\\x1b[2J"
