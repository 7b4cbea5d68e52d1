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

_BLANK_STATE = Path(settings.STATE_DIR)

# The PostgreSQL server, if the tests run on one.
postgres = None


@contextmanager
def blank_state():
    """Prepares the migrated, empty state folder that `new_state` copies."""
    global postgres
    with Postgres() if ON_POSTGRES else nullcontext() as postgres:
        if postgres:
            postgres.create(_BLANK_STATE)
        with using_state(_BLANK_STATE), loading():
            prepare_database()
        yield


def new_state(folder):
    """Copies the blank state to `folder`, and returns its resolved path."""
    shutil.copytree(_BLANK_STATE, folder)
    if postgres:
        postgres.create(Path(folder).resolve(), copy_of=_BLANK_STATE)
    return Path(folder).resolve()


@contextmanager
def using_state(folder):
    """Points Django's settings, its database connection and the environment at this state folder."""
    previous_config = dict(connections.settings["default"])
    url = postgres.url_of(folder) if postgres else ""
    _connect_to({**previous_config, **database(url, folder)})
    try:
        with (
            mock.patch.dict(os.environ, REPOMCP_HOME=str(folder), REPOMCP_DATABASE_URL=url),
            override_settings(STATE_DIR=folder, SECRET_KEY=load_keys(folder).secret_key),
        ):
            yield folder
    finally:
        _connect_to(previous_config)


def forget_connection():
    """Closes and discards this thread's database connection, so that the next query opens a new one."""
    connections["default"].close()
    del connections["default"]


def _connect_to(config):
    forget_connection()
    connections.settings["default"] = config
