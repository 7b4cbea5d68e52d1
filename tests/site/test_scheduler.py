import threading
import time
from datetime import datetime, timedelta

import pytest
from django.db import OperationalError, connection

from repomcp_site.maintenance import scheduler as scheduler_module
from repomcp_site.maintenance.scheduler import PeriodicTask, start_scheduler
from tests.support.programs import eventually

OFTEN_S = 0.02
HOURLY_S = 3600


class Recorder:
    """A periodic task that counts its runs, and calls `action` in each."""

    def __init__(self, name, interval_s, action=lambda: None):
        self.runs = 0

        def function():
            self.runs += 1
            action()

        function.__name__ = name
        self.task = PeriodicTask(function, interval_s)

    def wait_for_more_runs(self, count):
        target = self.runs + count
        eventually(lambda: self.runs >= target, 10)


@pytest.fixture
def schedule():
    schedulers = []
    yield lambda *recorders: schedulers.append(start_scheduler(recorder.task for recorder in recorders))
    for scheduler in schedulers:
        scheduler.shutdown()


@pytest.fixture
def wall_clock(monkeypatch):
    """The clock that the scheduler reads. Set its `offset` to move it."""

    class WallClock(datetime):
        offset = timedelta()

        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + cls.offset

    for module in ("apscheduler.schedulers.base", "apscheduler.executors.base", scheduler_module.__name__):
        monkeypatch.setattr(f"{module}.datetime", WallClock)
    return WallClock


def test_a_long_task_delays_no_other_task_and_does_not_overlap_itself(schedule, caplog):
    release = threading.Event()
    build = Recorder("build", OFTEN_S, lambda: release.wait(30))
    sweep = Recorder("sweep", OFTEN_S)
    schedule(build, sweep)
    sweep.wait_for_more_runs(10)
    assert build.runs == 1
    release.set()
    build.wait_for_more_runs(1)
    assert caplog.text == ""


def test_a_task_runs_at_start_up_and_once_after_a_long_sleep(wall_clock, schedule, caplog):
    hourly = Recorder("hourly", HOURLY_S)
    sweep = Recorder("sweep", OFTEN_S)
    schedule(hourly, sweep)
    eventually(lambda: hourly.runs == 1)
    wall_clock.offset = timedelta(days=30, minutes=30)
    eventually(lambda: hourly.runs > 1, 10)
    sweep.wait_for_more_runs(5)
    assert hourly.runs == 2
    assert caplog.text == ""


def test_tasks_keep_their_intervals_when_the_clock_is_set_back(wall_clock, schedule):
    hourly = Recorder("hourly", HOURLY_S)
    sweep = Recorder("sweep", 0.2)
    schedule(hourly, sweep)
    eventually(lambda: sweep.runs)
    wall_clock.offset = timedelta(days=-1)
    sweep.wait_for_more_runs(3)
    assert hourly.runs == 1
    wall_clock.offset += timedelta(seconds=HOURLY_S)
    eventually(lambda: hourly.runs == 2)


def test_a_task_reuses_one_connection_and_replaces_it_after_a_database_error(state, schedule, monkeypatch, caplog):
    monkeypatch.setattr(scheduler_module, "_BACKOFF_AFTER_OUTAGE_S", 0)
    connections = []

    def query():
        connection.ensure_connection()
        connections.append(connection.connection)
        if len(connections) == 3:
            raise OperationalError("database is locked")

    schedule(Recorder("query", OFTEN_S, query))
    eventually(lambda: len(connections) >= 6)
    [before_error] = set(connections[:3])
    [after_error] = set(connections[3:])
    assert after_error is not before_error
    with pytest.raises(connection.Database.Error, match="closed"):
        before_error.execute("SELECT 1")
    assert caplog.messages == ["query failed and will be retried: database is locked"]


def test_a_task_that_raises_is_logged_and_runs_again_after_a_pause(schedule, monkeypatch, caplog):
    monkeypatch.setattr(scheduler_module, "_BACKOFF_AFTER_BUG_S", 0.2)
    started = []

    def fail():
        started.append(time.monotonic())
        raise ValueError("a bug")

    schedule(Recorder("broken", OFTEN_S, fail))
    eventually(lambda: len(started) >= 2)
    assert started[1] - started[0] >= 0.2
    assert "broken failed." in caplog.text
    assert "ValueError: a bug" in caplog.text
