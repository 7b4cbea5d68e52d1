"""Gives a test a state folder of its own, which this process and any that it starts then share."""

import os
import shutil
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

from django.conf import settings
from django.db import connections
from django.test import override_settings

from repomcp_site.config.backends import database
from repomcp_site.config.state import load_keys
from repomcp_site.install.database import prepare_database
from repomcp_site.processes.loading import loading
from tests.support.postgres import ON_POSTGRES, Postgres

BLANK = Path(settings.STATE_DIR)


# Set while the blank state is on PostgreSQL.
postgres = None


@contextmanager
def blank_state():
    """What `new_state` copies."""
    global postgres
    with Postgres() if ON_POSTGRES else nullcontext() as postgres:
        if postgres:
            postgres.create(BLANK)
        with using_state(BLANK), loading():
            prepare_database()
        yield


def new_state(folder):
    shutil.copytree(BLANK, folder)
    if postgres:
        postgres.create(Path(folder).resolve(), like=BLANK)
    return Path(folder).resolve()


@contextmanager
def using_state(folder):
    before, url = dict(connections.settings["default"]), postgres.url_of(folder) if postgres else ""
    _connect_to({**before, **database(url, folder)})
    try:
        with (
            mock.patch.dict(os.environ, REPOMCP_HOME=str(folder), REPOMCP_DATABASE_URL=url),
            override_settings(STATE_DIR=folder, SECRET_KEY=load_keys(folder).secret_key),
        ):
            yield folder
    finally:
        _connect_to(before)


def forget_connection():
    connections["default"].close()
    del connections["default"]


def _connect_to(config):
    forget_connection()
    connections.settings["default"] = config
