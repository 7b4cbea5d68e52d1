"""32 clients on 8 repositories, while the web process, the worker and Redis are killed at random."""

import random
import time
from collections import Counter

import psutil

from sessions.models import Job
from tests.soak.faults import kill_at_random, working
from tests.soak.load_client import FILES, LoadClient
from tests.support.checkouts import Repo, registered
from tests.support.programs import eventually
from tests.support.servers import run, serving_with

_REPOSITORIES = 8
_CLIENTS = 32
_TARGETS = ["web", "worker", "redis"]


def measure(report, folder, options):
    repos = [registered(Repo.create(folder / f"project{number}", FILES), "coding") for number in range(_REPOSITORIES)]
    with serving_with("redis") as server:
        server.expects_errors = True
        clients = [LoadClient(server, repos[number % len(repos)], number, options.seed) for number in range(_CLIENTS)]
        with working(clients):
            kills, _ = kill_at_random(server, random.Random(options.seed), options.minutes * 60, _TARGETS)
            # A process that keeps being killed can't grow, so growth is measured afterwards, under the same load.
            time.sleep(options.minutes * 8)
            early_usage = _resource_usage(server)
            time.sleep(options.minutes * 16)
            late_usage = _resource_usage(server)
        eventually(lambda: not Job.objects.active().exists(), 150)

    _report_calls(report, clients, kills)
    report.bar("changes lost or applied twice", sum(client.count_wrong_changes() for client in clients), at_most=0)
    report.bar("audit rows lost or doubled", sum(client.count_wrong_audit_rows() for client in clients), at_most=0)
    report.bar("audit verify's exit status", run("audit", "verify").returncode, at_most=0)
    report.bar('"database is locked" in the log', server.output.count("database is locked"), at_most=0)
    for name, early in early_usage.items():
        late = late_usage[name]
        report.bar(
            f"{name}, late against early", late / early, at_most=1.15, detail=f"[{late:.0f} against {early:.0f}]"
        )


def _resource_usage(server):
    """Returns the minimum of several samples, which leaves out what calls in flight use only briefly."""
    supervisor = psutil.Process(server.runtime.pid)
    processes = [supervisor, *supervisor.children()]
    memory_samples = []
    descriptor_samples = []
    for _ in range(15):
        time.sleep(0.2)
        memory_samples.append(sum(process.memory_info().rss for process in processes) / 1e6)
        descriptor_samples.append(sum(process.num_fds() for process in processes))
    return {"memory in MB": min(memory_samples), "descriptors": min(descriptor_samples)}


def _report_calls(report, clients, kills):
    calls = sum((client.successful_calls for client in clients), Counter())
    job_states = Counter(state for client in clients for state in client.job_states.values())
    failures = Counter(failure for client in clients for failure in client.failures)
    retries = sum(client.retries for client in clients)
    report.figure("load", f"{calls.total():,} calls, {calls['edit_file']:,} edits, jobs {dict(job_states)}")
    report.figure("faults", f"killed {dict(kills)}; {retries:,} calls retried")
    detail = str(failures.most_common(5)) if failures else ""
    report.bar("calls refused or failed", failures.total(), at_most=0, detail=detail)
    report.bar("jobs that ran to their end, %", 100 * job_states["exited"] / job_states.total(), at_least=90)
