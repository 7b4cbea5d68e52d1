"""The `audit` commands, which list, export and verify the audit log."""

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


def _validate_outcome(outcome: str) -> str:
    is_refusal_code = outcome.isupper()
    if outcome not in ("", "ok", "refused") and not is_refusal_code:
        raise typer.BadParameter("Give ok, refused, or a code such as NOT_FOUND.")
    return outcome


SessionFilter = Annotated[str, typer.Option("--session", help="Only this session, by id or name.")]
RepositoryFilter = Annotated[str, typer.Option("--repository", help="Only this repository.")]
ToolFilter = Annotated[str, typer.Option("--tool", help="Only this tool or action.")]
OutcomeFilter = Annotated[str, typer.Option("--outcome", help="ok, refused, or one code.", callback=_validate_outcome)]
PathFilter = Annotated[str, typer.Option("--path", help="Only calls that returned this file.")]


class ExportFormat(StrEnum):
    JSONL = "jsonl"
    CSV = "csv"


@command(audit, "list")
def list_events(
    session: SessionFilter = "",
    repository: RepositoryFilter = "",
    tool: ToolFilter = "",
    outcome: OutcomeFilter = "",
    path: PathFilter = "",
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest rows.")] = 1000,
) -> Output:
    """List the latest rows, oldest first."""
    audit_filter = AuditFilter(session=session, repository=repository, tool=tool, outcome=outcome, path=path)
    events = list(reversed(audit_filter.newest(limit)))
    rows = ({**event.as_json(), "time": event.time, "who": event.who} for event in events)
    text = table(rows, "time", "who", "tool", "repository", "outcome", "paths", "detail", empty="No rows.").text
    return Output([event.as_json() for event in events], text)


@audit.command()
def export(
    file_format: Annotated[ExportFormat, typer.Option("--format", help="The format.")] = ExportFormat.JSONL,
    session: SessionFilter = "",
    repository: RepositoryFilter = "",
    tool: ToolFilter = "",
    outcome: OutcomeFilter = "",
    path: PathFilter = "",
    as_json: JsonFlag = False,
) -> None:
    """Print every row, oldest first."""
    # This command streams its output, so it can't use @command, which prints one value at the end.
    prepare_database()
    audit_filter = AuditFilter(session=session, repository=repository, tool=tool, outcome=outcome, path=path)
    serialize = as_json_array if as_json else FORMATS[file_format]
    sys.stdout.writelines(serialize(audit_filter.oldest_first()))


@command(audit)
def verify() -> Output:
    """Check that no row was altered or removed."""
    result = verify_chain()
    data = {"ok": not result.problem, "rows": result.rows, "problem": result.problem}
    if result.problem:
        return Output(data, result.problem, exit_code=1)
    return Output(data, f"The audit log is intact: {counted(result.rows, 'row')}.")
