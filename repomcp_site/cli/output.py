"""How a command is declared, and how its answer is printed: for a person, or as one JSON value."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import wraps
from typing import Annotated, Any

import typer
from django.core.serializers.json import DjangoJSONEncoder
from rich.cells import cell_len

from policies.base.text import many_lines, one_line
from repomcp_site.install.database import prepare_database

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]


@dataclass(frozen=True)
class Output:
    data: Any
    text: str
    exit_code: int = 0


def group(help_text: str) -> typer.Typer:
    return typer.Typer(help=help_text, no_args_is_help=True)


def command(
    parent: typer.Typer, name: str = "", *, needs_database: bool = True
) -> Callable[[Callable[..., Output]], Callable[..., Output]]:
    """Adds --json, and makes the database ready first."""

    def register(function: Callable[..., Output]) -> Callable[..., Output]:
        @wraps(function)
        def run(*, as_json: bool, **arguments: Any) -> None:
            if needs_database:
                prepare_database()
            output = function(**arguments)
            say(json.dumps(output.data, cls=DjangoJSONEncoder) if as_json else output.text)
            if output.exit_code:
                raise typer.Exit(output.exit_code)

        signature = inspect.signature(function)
        flag = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=JsonFlag)
        run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), flag])  # type: ignore[attr-defined]
        run.__annotations__ = {**function.__annotations__, "as_json": JsonFlag}
        parent.command(name or function.__name__.replace("_", "-"))(run)
        return function

    return register


def say(text: str, *, aside: bool = False) -> None:
    """Whatever the text holds, a terminal only shows it. An aside goes to standard error."""
    typer.echo(many_lines(text), err=aside)


def table(rows: Iterable[Mapping[str, Any]], *columns: str, empty: str) -> Output:
    data = list(rows)
    cells = [
        [column.replace("_", " ").upper() for column in columns],
        *([_cell(row[c]) for c in columns] for row in data),
    ]
    widths = [max(cell_len(line[number]) for line in cells) for number in range(len(columns))]
    lines = (
        "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        for line in cells
    )
    return Output(data, "\n".join(line.rstrip() for line in lines) if data else empty)


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return one_line(", ".join(map(str, value)) if isinstance(value, list) else str(value or "-"), 100) or "-"
