"""The entry points. They set Django up before any command's module is imported."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import django
from django.db import DatabaseError

from policies.base.text import one_line
from policies.refusal import Refusal
from policies.rules.masking import mask
from repomcp_site.processes.loading import loading


def main() -> None:
    """Runs the `repomcp` command."""
    with _one_line_errors():
        with loading():
            _set_up_django()
            from repomcp_site.cli.app import app

        app(prog_name="repomcp")


def manage() -> None:
    """Runs `manage.py`, which offers Django's own commands as well as ours."""
    with _one_line_errors():
        _set_up_django()
        from django.core.management import execute_from_command_line, get_commands

        from repomcp_site.cli.app import app

        if len(sys.argv) > 1 and sys.argv[1] in get_commands():
            execute_from_command_line()
        else:
            app()


def _set_up_django() -> None:
    # The owner's shell may name the settings of a Django project of their own.
    os.environ["DJANGO_SETTINGS_MODULE"] = "repomcp_site.settings"
    django.setup()


@contextmanager
def _one_line_errors() -> Iterator[None]:
    """Turns a Refusal, database error or OS error in the block into an exit with a one-line message."""
    try:
        yield
    except Refusal as refusal:
        sys.exit(one_line(refusal.message))
    except DatabaseError as error:
        first_line, _, _ = str(error).strip().partition("\n")
        reason = one_line(mask(first_line), 300)
        sys.exit(f"The database failed ({reason}). Check free disk space, the state folder and REPOMCP_DATABASE_URL.")
    except OSError as error:
        problem = str(error.strerror or error)
        if error.filename:
            problem += f": {error.filename}"
        sys.exit(one_line(f"{problem}. Fix that and try again."))
