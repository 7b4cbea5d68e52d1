"""Runs real sandboxed jobs on threads of this process, for tests that need many and no server."""

import threading
from contextlib import contextmanager
from unittest import mock

from django.db import connection

from sessions.jobs.execution import run_job
from sessions.models import Job
from tests.support.programs import eventually
from tests.support.servers import require_sandbox


@contextmanager
def local_worker():
    """Stands in for the broker. Jobs that are still running at the end are cancelled."""
    require_sandbox()
    threads = []

    def work(job_id):
        try:
            run_job(job_id)
        finally:
            connection.close()

    def send(task, ids):
        if task == "run_job":
            threads.append(threading.Thread(target=work, args=ids))
            threads[-1].start()

    with mock.patch("repos.system.task_queue._send", send):
        try:
            yield
        finally:
            Job.objects.active().update(cancel_requested=True)
            for thread in threads:
                thread.join()


def finish(space, started):
    """Waits for a job, and returns its result."""
    job_id = started.json["job_id"]
    eventually(lambda: not Job.objects.get(pk=job_id).is_active)
    return space.exec_poll(job_id=job_id).json


def run(space, cmd):
    return finish(space, space.exec(cmd=cmd))


def start_server(space, *, background=True):
    """Starts a job that changes nothing and runs until it is stopped. Returns its id once it is running."""
    job_id = space.exec(cmd="echo ready; sleep 200", background=background).json["job_id"]
    eventually(lambda: space.exec_poll(job_id=job_id).json["output"])
    return job_id


def stop(space, job_id):
    return finish(space, space.exec_cancel(job_id=job_id))
