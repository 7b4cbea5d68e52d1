"""The admin with a million audit rows, against the same with a thousand."""

from contextlib import ExitStack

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

# They are not sealed, which no page looks at. All lie within the last day, so that the activity chart counts them.
_ROWS = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
INSERT INTO policies_auditevent (id, time, via, session_id, session, tool, repository, paths, outcome, detail, duration_ms, seal)
SELECT i, datetime('now', printf('-%d seconds', 80000 - i * 80000 / {count})), 'agent', printf('%012d', i % 5), 'client',
    iif(i % 3, 'read_file', 'grep'), 'project', printf('["src/%d.py"]', i % 17), iif(i % 19, 'ok', 'NOT_FOUND'), '', 3, ''
FROM n
"""


def measure(report, folder, options):
    with ExitStack() as stack:
        browsers = []
        for count in (1_000_000, 1000):
            stack.enter_context(using_state(new_state(folder / str(count))))
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.execute(_ROWS.format(count=count))
                cursor.execute(
                    "INSERT INTO policies_auditpath (event_id, path) SELECT id, json_extract(paths, '$[0]') FROM policies_auditevent"
                )
                AuditChain.objects.update(last_id=count)
            stack.enter_context(serving())
            browser = httpx2.Client(follow_redirects=True, **CLIENT_OPTIONS)
            browser.base_url = browser.get(cli("open", "--print")["url"]).url
            browsers.append(browser)
        for page in PAGES:
            large, small = medians([lambda b=each, p=page: b.get(p).raise_for_status() for each in browsers], 15)
            detail = f"[{large * 1000:.0f} ms against {small * 1000:.0f} ms]"
            report.bar(f"/{page} with a million rows, times a thousand", large / small, at_most=2, detail=detail)
