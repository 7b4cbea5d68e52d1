"""Gives a test a state folder of its own, which this process and any that it starts then share."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.db import connections
from django.test import override_settings

from repomcp_site.backends import database

BLANK = Path(settings.STATE_DIR)


def new_state(folder):
    shutil.copytree(BLANK, folder)
    return Path(folder).resolve()


@contextmanager
def using_state(folder, database_url=""):
    before, environment = dict(connections.settings["default"]), dict(os.environ)
    _connect_to({**before, **database(database_url, folder)})
    os.environ |= {"REPOMCP_HOME": str(folder), "REPOMCP_DATABASE_URL": database_url}
    try:
        with override_settings(STATE_DIR=folder):
            yield folder
    finally:
        _connect_to(before)
        os.environ["REPOMCP_HOME"] = environment["REPOMCP_HOME"]
        os.environ["REPOMCP_DATABASE_URL"] = environment.get("REPOMCP_DATABASE_URL", "")


def _connect_to(config):
    connections["default"].close()
    del connections["default"]
    connections.settings["default"] = config
