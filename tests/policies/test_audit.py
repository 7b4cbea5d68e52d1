import csv
import io
from datetime import timedelta

import pytest
from django.utils import timezone

from policies import audit
from policies.audit.chain import trim_chain, verify_chain
from policies.audit.export import as_csv
from policies.audit.search import AuditFilter, rows_by_hour
from policies.models import AuditChain, AuditEvent, AuditPath
from policies.refusal import Refusal

ONE, TWO = audit.Actor("agent", "a" * 12, "one"), audit.Actor("agent", "b" * 12, "=1+1\x1b[2J")


@pytest.fixture
def rows(state):
    for number in range(1, 11):
        who, outcome = (ONE if number % 2 else TWO), ("NOT_FOUND" if number == 4 else "ok")
        audit.record(
            actor=who,
            tool="read_file",
            repository="r",
            paths=[f"{number % 3}.py"],
            outcome=outcome,
            detail=f"n{number}",
        )


@pytest.mark.parametrize(
    ("tamper", "problem"),
    [
        (lambda: AuditEvent.objects.filter(id=5).update(paths=[]), "Row 5 was altered."),
        (lambda: AuditEvent.objects.filter(id=5).update(session="two"), "Row 5 was altered."),
        (lambda: AuditPath.objects.filter(event_id=5).delete(), "Row 5 was altered."),
        (lambda: AuditEvent.objects.filter(id=5).delete(), "Row 5 was removed."),
        (lambda: AuditEvent.objects.filter(id=1).delete(), "Row 1 was removed."),
        (lambda: AuditEvent.objects.filter(id=10).delete(), "Row 10 was removed."),
        (lambda: AuditChain.objects.update(start_id=3), "The record of where the chain starts and ends was altered."),
    ],
)
def test_tampering_shows_even_after_more_rows(rows, tamper, problem):
    assert verify_chain().problem is None
    tamper()
    assert verify_chain().problem == problem
    audit.record(actor=ONE, tool="glob")
    assert verify_chain().problem == problem


def test_retention_keeps_the_chain_checkable(rows):
    assert trim_chain(before=AuditEvent.objects.get(id=7).time, actor=audit.SYSTEM) == 6
    assert (verify_chain().problem, AuditEvent.objects.last().id, AuditEvent.objects.first().tool) == (
        None,
        7,
        "audit trim",
    )
    AuditEvent.objects.filter(id=7).delete()
    assert verify_chain().problem == "Row 7 was removed."


def test_retention_does_not_hide_an_altered_row(rows):
    AuditEvent.objects.filter(id=2).update(outcome="x")
    with pytest.raises(Refusal):
        trim_chain(before=timezone.now(), actor=audit.SYSTEM)
    assert AuditEvent.objects.count() == 10


@pytest.mark.parametrize(
    ("wanted", "ids"),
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
def test_pages_find_every_matching_row(rows, monkeypatch, wanted, ids):
    monkeypatch.setattr("policies.audit.search.ROWS_EXAMINED", 3)
    pages = [wanted.page(2)]
    while pages[-1].older:
        pages.append(wanted.page(2, before=pages[-1].older))
    assert [event.id for page in pages for event in page.events] == ids
    assert [event.id for event in wanted.oldest_first()] == ids[::-1]


def test_what_left_and_activity_are_counted(rows):
    left = AuditFilter(session="a" * 12).files_that_left()
    assert {each["path"]: each["times"] for each in left} == {"0.py": 2, "1.py": 2, "2.py": 1}
    assert sum(count for _, count in rows_by_hour(24)) == 10


def test_a_spreadsheet_gets_text(rows):
    table = list(csv.DictReader(io.StringIO("".join(as_csv(AuditFilter().oldest_first())))))
    assert table[1]["session"] == "'=1+1\\x1b[2J"
