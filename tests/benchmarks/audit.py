"""The admin with a million audit rows, against the same with a thousand."""

from contextlib import contextmanager
from functools import partial

import httpx2
from django.db import connection, transaction

from policies.models import AuditChain
from tests.benchmarks.measuring import medians
from tests.support.agents import CLIENT_OPTIONS
from tests.support.servers import cli, serving
from tests.support.state import new_state, using_state

PAGES = [
    "",
    "audit/",
    "audit/?outcome=refused",
    "audit/?session=000000000003&tool=grep",
    "audit/?path=src/3.py",
    "audit/?text=absent",
]

# The rows are unsigned, because no page checks that. All are from the last day, so that the activity chart counts them.
_INSERT_EVENTS = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
INSERT INTO policies_auditevent (
    id, time, via, session_id, session, tool, repository, paths, outcome, detail, duration_ms, seal
)
SELECT i, datetime('now', printf('-%d seconds', 80000 - i * 80000 / {count})),
    'agent', printf('%012d', i % 5), 'client', iif(i % 3, 'read_file', 'grep'), 'project',
    printf('["src/%d.py"]', i % 17), iif(i % 19, 'ok', 'NOT_FOUND'), '', 3, ''
FROM n
"""
_INSERT_PATHS = """
INSERT INTO policies_auditpath (event_id, path) SELECT id, json_extract(paths, '$[0]') FROM policies_auditevent
"""


def measure(report, folder, options):
    with _admin_with_rows(folder, 1_000_000) as large_admin, _admin_with_rows(folder, 1000) as small_admin:
        for page in PAGES:
            loads = [partial(_load, large_admin, page), partial(_load, small_admin, page)]
            large_s, small_s = medians(loads, rounds=15)
            detail = f"[{large_s * 1000:.0f} ms against {small_s * 1000:.0f} ms]"
            report.bar(f"/{page} with a million rows, times a thousand", large_s / small_s, at_most=2, detail=detail)


@contextmanager
def _admin_with_rows(folder, count):
    """Starts a server with this many audit rows, and yields an HTTP client that is signed in to its admin."""
    with using_state(new_state(folder / str(count))):
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(_INSERT_EVENTS.format(count=count))
            cursor.execute(_INSERT_PATHS)
            AuditChain.objects.update(last_id=count)
        with serving(), httpx2.Client(follow_redirects=True, **CLIENT_OPTIONS) as browser:
            browser.base_url = browser.get(cli("open", "--print")["url"]).url
            yield browser


def _load(browser, page):
    browser.get(page).raise_for_status()
