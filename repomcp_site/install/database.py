"""Brings the database up to this release before any command uses it."""

import fcntl
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from policies.models import Role
from policies.refusal import Code, Refusal
from repomcp_site.install.runtime import running_server
from repos.system.programs import run_program

Migration = tuple[str, str]


def prepare_database() -> None:
    if _is_current():
        return
    with (settings.STATE_DIR / "migrate.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _is_current():
            return
        if running_server():
            raise Refusal(
                Code.CONFLICT, "An older release is still serving this state folder. Stop it, then try again."
            )
        if _applied():
            _back_up()
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def _is_current() -> bool:
    applied, known = _applied(), _known()
    labels = {label for label, _ in known}
    if unknown := sorted(each for each in applied - known if each[0] in labels):
        problem = f"This state folder was written by a newer release (migration {'.'.join(unknown[0])})."
        raise Refusal(
            Code.CONFLICT, f"{problem} Upgrade repomcp, or restore a copy from {settings.STATE_DIR / 'backups'}."
        )
    return known <= applied and Role.objects.exists()


def _applied() -> set[Migration]:
    return set(MigrationRecorder(connection).applied_migrations())


def _known() -> set[Migration]:
    """By file name, which is ten times faster than loading them."""
    folders = {app.label: Path(app.path, "migrations") for app in apps.get_app_configs()}
    return {(label, file.stem) for label, folder in folders.items() for file in folder.glob("[0-9]*.py")}


def _back_up() -> None:
    folder = settings.STATE_DIR / "backups"
    folder.mkdir(mode=0o700, exist_ok=True)
    stem = f"before-upgrade-{timezone.now():%Y%m%d-%H%M%S}"
    if connection.vendor == "sqlite":
        target = folder / f"{stem}.sqlite3"
        with closing(sqlite3.connect(target)) as copy:
            connection.connection.backup(copy)
    else:
        target = folder / f"{stem}.dump"
        _dump_postgresql(target)
    sys.stderr.write(f"Upgrading the database. Its backup is {target}\n")


def _dump_postgresql(target: Path) -> None:
    names = {"PGDATABASE": "NAME", "PGUSER": "USER", "PGPASSWORD": "PASSWORD", "PGHOST": "HOST", "PGPORT": "PORT"}
    config = connection.settings_dict
    environment = {**os.environ, **{name: str(config[key]) for name, key in names.items() if config[key]}}
    environment |= {f"PG{name.upper()}": str(value) for name, value in config["OPTIONS"].items()}
    try:
        command = ["pg_dump", "--format=custom", "--no-password", f"--file={target}"]
        failed = run_program(command, environment=environment, timeout_s=3600, limit=1 << 20).code
    except OSError:
        failed = True
    if failed:
        raise Refusal(
            Code.UNAVAILABLE, "The upgrade needs a backup, and pg_dump failed. Install one that fits your server."
        )
