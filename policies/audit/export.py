"""Exports audit rows as JSON lines, a JSON array or CSV. Each function yields the text piece by piece."""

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
    "named_paths",
    "sources",
    "command",
    "rule",
)


def as_json_lines(events: Iterable[AuditEvent]) -> Iterator[str]:
    for event in events:
        yield json.dumps(event.as_json()) + "\n"


def as_json_array(events: Iterable[AuditEvent]) -> Iterator[str]:
    yield "["
    separator = ""
    for line in as_json_lines(events):
        yield separator + line
        separator = ","
    yield "]\n"


def as_csv(events: Iterable[AuditEvent]) -> Iterator[str]:
    """Yields a header and a line for each row. Cells are escaped so that a spreadsheet can't run them as formulas."""
    yield _csv_line(CSV_COLUMNS)
    for event in events:
        lists = {"paths": event.paths, "named_paths": event.named_paths, "sources": event.described_sources}
        row = event.as_json() | {column: "; ".join(items) for column, items in lists.items()}
        yield _csv_line(spreadsheet_cell(str(row[column])) for column in CSV_COLUMNS)


def _csv_line(cells: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue()


FORMATS = {"jsonl": as_json_lines, "csv": as_csv}
