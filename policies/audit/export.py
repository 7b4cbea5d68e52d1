"""The audit as JSON lines or CSV."""

import csv
import io
import json
from collections.abc import Iterable, Iterator

from policies.base.text import spreadsheet_cell
from policies.models import AuditEvent

CSV_COLUMNS = (
    "time",
    "session",
    "tool",
    "repository",
    "paths",
    "outcome",
    "detail",
    "duration_ms",
    "via",
    "session_id",
    "id",
)


def as_json_lines(events: Iterable[AuditEvent]) -> Iterator[str]:
    for event in events:
        yield json.dumps(event.as_json()) + "\n"


def as_json_array(events: Iterable[AuditEvent]) -> Iterator[str]:
    yield "["
    yield from ("," * bool(number) + line for number, line in enumerate(as_json_lines(events)))
    yield "]\n"


def as_csv(events: Iterable[AuditEvent]) -> Iterator[str]:
    yield _csv_line(CSV_COLUMNS)
    for event in events:
        row = {**event.as_json(), "paths": "; ".join(event.paths)}
        yield _csv_line(spreadsheet_cell(str(row[column])) for column in CSV_COLUMNS)


def _csv_line(cells: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue()


FORMATS = {"jsonl": as_json_lines, "csv": as_csv}
