"""Runs the worker in this process, and says whether one is running."""

import fcntl
import os
import time
import warnings
from pathlib import Path

from django.conf import settings

from repomcp_site.processes.loading import loading
from repos.system.locking import wait_for_lock
from sessions.jobs.execution import running_here, service_stopping

_STOP_PATIENCE_S = 1.8


def work() -> None:
    with loading():
        from celery import signals

        from repomcp_site.worker.app import app
        from repomcp_site.worker.tasks import register_tasks

    register_tasks()
    # With a receiver here, Celery leaves our logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_shutting_down.connect(lambda **_: service_stopping.set(), weak=False)
    # The worker runs as the owner, whoever that is, and Celery's advice names an option that we lack.
    warnings.filterwarnings("ignore", "You're running the worker with superuser")
    with _lock_path().open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        quiet = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True, "quiet": True}
        app.Worker(hostname=f"repomcp-{os.getpid()}@%h", redirect_stdouts=False, **quiet).start()


def end_jobs() -> None:
    service_stopping.set()
    deadline = time.monotonic() + _STOP_PATIENCE_S
    while running_here and time.monotonic() < deadline:
        time.sleep(0.02)


def worker_is_running() -> bool:
    with _lock_path().open("a") as lock:
        return not wait_for_lock(lock.fileno())


def _lock_path() -> Path:
    return Path(settings.STATE_DIR) / "worker.lock"
