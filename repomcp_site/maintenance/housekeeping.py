"""Small chores that the web process repeats."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import DatabaseError, InterfaceError, connection

from policies.refusal import Refusal
from repomcp_site.maintenance.cleanup import clean_up
from repomcp_site.maintenance.indexing import keep_indexes
from sessions.access.watches import poll_watched
from sessions.jobs.sweeping import sweep_jobs
from sessions.runs.access import withdraw_overdue_access

logger = logging.getLogger(__name__)


def start_housekeeping() -> None:
    often = ((0.5, sweep_jobs), (0.5, poll_watched), (1, keep_indexes))
    for every_s, chore in (*often, (5, withdraw_overdue_access), (3600, clean_up)):
        threading.Thread(target=_repeat, args=[every_s, chore], name=chore.__name__, daemon=True).start()


def _repeat(every_s: float, chore: Callable[[], object]) -> None:
    while True:
        try:
            chore()
        except (DatabaseError, InterfaceError, OSError, Refusal) as error:
            logger.warning("%s must wait: %s", chore.__name__, error)
            connection.close()
            time.sleep(2)
        except Exception:
            logger.exception("%s failed.", chore.__name__)
            time.sleep(10)
        time.sleep(every_s)
