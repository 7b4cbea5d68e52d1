"""The worker that `up` supervises."""

import django

from repomcp_site.processes.lifeline import exit_with_parent
from repomcp_site.processes.loading import loading


def main() -> None:
    with loading():
        django.setup()
        from repomcp_site.worker.running import end_jobs, work

    exit_with_parent(end_jobs)
    work()


main()
