"""Reading and checking the record."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from policies.audit.chain import verify_chain
from policies.audit.export import FORMATS, as_json_array
from policies.audit.search import AuditFilter
from policies.base.text import counted
from repomcp_site.cli.output import JsonFlag, Output, command, group, table
from repomcp_site.install.database import prepare_database

audit = group("Read, export and check the record of every call and action.")


def _known_outcome(given: str) -> str:
    if given not in ("", "ok", "refused") and not given.isupper():
        raise typer.BadParameter("Give ok, refused, or a code such as NOT_FOUND.")
    return given


OfSession = Annotated[str, typer.Option("--session", help="Only this session, by id or name.")]
OfRepository = Annotated[str, typer.Option("--repository", help="Only this repository.")]
OfTool = Annotated[str, typer.Option("--tool", help="Only this tool or action.")]
OfOutcome = Annotated[str, typer.Option("--outcome", help="ok, refused, or one code.", callback=_known_outcome)]
OfPath = Annotated[str, typer.Option("--path", help="Only calls that returned this file.")]


class Format(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"


@command(audit, "list")
def list_events(
    session: OfSession = "",
    repository: OfRepository = "",
    tool: OfTool = "",
    outcome: OfOutcome = "",
    path: OfPath = "",
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest rows.")] = 1000,
) -> Output:
    """List the latest rows, oldest first."""
    events = AuditFilter(session, repository, tool, outcome, path).newest(limit)[::-1]
    shown = ({**event.as_json(), "time": event.time, "who": event.who} for event in events)
    text = table(shown, "time", "who", "tool", "repository", "outcome", "paths", "detail", empty="No rows.").text
    return Output([event.as_json() for event in events], text)


@audit.command()
def export(
    file_format: Annotated[Format, typer.Option("--format", help="The format.")] = Format.JSONL,
    session: OfSession = "",
    repository: OfRepository = "",
    tool: OfTool = "",
    outcome: OfOutcome = "",
    path: OfPath = "",
    as_json: JsonFlag = False,
) -> None:
    """Print every row, oldest first."""
    prepare_database()
    sys.stdout.writelines(
        (as_json_array if as_json else FORMATS[file_format])(
            AuditFilter(session, repository, tool, outcome, path).oldest_first()
        )
    )


@command(audit)
def verify() -> Output:
    """Check that no row was altered or removed."""
    found = verify_chain()
    text = found.problem or f"The chain is whole: {counted(found.rows, 'row')}."
    return Output(
        {"ok": not found.problem, "rows": found.rows, "problem": found.problem}, text, int(bool(found.problem))
    )
