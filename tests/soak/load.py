"""32 clients on 8 repositories, while the web process, the worker and Redis are killed at random."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil

from policies.audit import CLI
from policies.models import AuditEvent
from repos.git.location import locate
from sessions.models import Change, Job
from sessions.workspaces import grants, tasks
from tests.support.agents import sha
from tests.support.checkouts import Repo, registered
from tests.support.programs import eventually
from tests.support.servers import run, serving_with

_FILES = {f"src/part_{n}.py": f"def part_{n}(value):\n    return value * {n}\n" * 20 for n in range(100)}
_READS = [
    ("read_file", {"path": "src/part_7.py"}),
    ("grep", {"pattern": r"part_4\d", "limit": 20}),
    ("symbols", {"operation": "definition", "symbol": "part_9"}),
    ("fast_context", {"prompt": "part_12 multiplies wrongly"}),
    ("git_status", {}),
]


class Client:
    """In a worktree of its own. It repeats a call whose connection broke, as a real one does."""

    def __init__(self, server, repo, number, seed):
        self.name, self._random, self.folder = (
            f"client{number}",
            random.Random(seed + number),
            repo.path.with_name(f"tree{number}"),
        )
        repo.git("worktree", "add", "-q", self.folder)
        task = tasks.bind_task(repository=repo.record, name=self.name, location=locate(str(self.folder)), actor=CLI)
        _, grant = grants.issue_grant(task=task, powers=grants.Powers(exec=True), actor=CLI)
        self.agent = server.agent("developer", name=self.name)
        self._space = self.agent.open(repo.name, mode="code", task=self.name, write_grant=grant)
        self.ledger, self.jobs, self.answered, self.faults, self.retries = "end\n", {}, Counter(), [], 0

    def work(self, stop):
        while not stop.wait(self._random.uniform(0, 1)):
            self._random.choice([self._read] * 7 + [self._edit] * 2 + [self._run])()

    def _read(self):
        tool, arguments = self._random.choice(_READS)
        self._call(tool, **arguments)

    def _edit(self):
        entry = f"{self.ledger.count(chr(10))}\nend"
        change = {"path": "ledger.txt", "old_text": "end", "new_text": entry, "expected_sha256": sha(self.ledger)}
        if self._call("edit_file", **change, request_id=entry):
            self.ledger = self.ledger.replace("end", entry)

    def _run(self):
        mark = f"job{len(self.jobs)}"
        job = self._call("exec", cmd=f"echo {mark} >> jobs.txt", request_id=mark)
        while job and job.json["state"] in ("queued", "running"):
            job = self._call("exec_poll", job_id=job.json["job_id"])
        self.jobs[mark] = job and job.json["state"]

    def _call(self, tool, **arguments):
        while True:
            try:
                reply = getattr(self._space, tool)(**arguments)
            except (httpx2.NetworkError, httpx2.RemoteProtocolError):
                self.retries += 1
                continue
            except (AssertionError, httpx2.TimeoutException) as error:
                return self.faults.append(f"{tool}: {error!r}")
            if reply.refused:
                return self.faults.append(f"{tool}: {reply.text}")
            self.answered[tool] += 1
            return reply

    def misapplied(self):
        """Changes and commands that were acknowledged and are missing, or that happened twice."""
        edits = Change.objects.filter(task__name=self.name, kind="edit").count()
        ran = Counter((self.folder / "jobs.txt").read_text().split())
        wrong_jobs = sum(ran[mark] > 1 or (state == "exited" and not ran[mark]) for mark, state in self.jobs.items())
        return (
            ((self.folder / "ledger.txt").read_text() != self.ledger)
            + abs(edits - self.answered["edit_file"])
            + wrong_jobs
        )

    def unrecorded(self):
        rows = Counter(
            AuditEvent.objects.filter(
                session_id=self.agent.session.pk, outcome="ok", tool__in=self.answered
            ).values_list("tool", flat=True)
        )
        # A call that was repeated may have a row for each time.
        return (self.answered - rows).total() + max((rows - self.answered).total() - self.retries, 0)


def measure(report, folder, options):
    files = {**_FILES, "ledger.txt": "end\n", "jobs.txt": ""}
    repos = [registered(Repo.create(folder / f"project{n}", files), "coding") for n in range(8)]
    with serving_with("redis") as server:
        server.expects_errors, stop = True, threading.Event()
        clients = [Client(server, repos[n % 8], n, options.seed) for n in range(32)]
        with ThreadPoolExecutor(len(clients)) as pool:
            working = [pool.submit(client.work, stop) for client in clients]
            try:
                kills = _kill_at_random(server, random.Random(options.seed), options.minutes * 60)
                # A process that is killed can't grow, so flatness is measured under the same load afterwards.
                early, late = (_usage(server, options.minutes * seconds) for seconds in (8, 16))
            finally:
                stop.set()
            for each in working:
                each.result()
        eventually(lambda: not Job.objects.active().exists(), 150)
    answered, states = (
        sum((each.answered for each in clients), Counter()),
        Counter(s for each in clients for s in each.jobs.values()),
    )
    report.figure("load", f"{answered.total():,} calls, {answered['edit_file']:,} edits, jobs {dict(states)}")
    report.figure("faults", f"killed {dict(kills)}; {sum(each.retries for each in clients):,} calls repeated")
    faults = [fault for each in clients for fault in each.faults]
    report.bar("calls refused or failed", len(faults), at_most=0, detail=str(Counter(faults).most_common(5) or ""))
    report.bar("jobs that ran to their end, %", 100 * states["exited"] / states.total(), at_least=90)
    report.bar("changes lost or applied twice", sum(each.misapplied() for each in clients), at_most=0)
    report.bar("audit rows lost or doubled", sum(each.unrecorded() for each in clients), at_most=0)
    report.bar("audit verify's exit status", run("audit", "verify").returncode, at_most=0)
    report.bar('"database is locked" in the log', server.output.count("database is locked"), at_most=0)
    for name, before, after in zip(("memory in MB", "descriptors"), early, late, strict=True):
        report.bar(
            f"{name}, late against early", after / before, at_most=1.15, detail=f"[{after:.0f} against {before:.0f}]"
        )


def _kill_at_random(server, chance, seconds):
    kills, deadline = Counter(), time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(chance.uniform(3, 25))
        kills[victim := chance.choice(["web", "worker", "redis"])] += 1
        if victim == "redis":
            server.redis.__exit__()
            time.sleep(chance.uniform(0, 4))
            server.redis.__enter__()
        else:
            server.child(f"repomcp_site.{victim}").kill()
    return kills


def _usage(server, after_s):
    """The least of several looks, which leaves out what calls under way are holding."""
    time.sleep(after_s)
    family = [top := psutil.Process(server.runtime.pid), *top.children()]
    looks = [
        time.sleep(0.2) or (sum(p.memory_info().rss for p in family) / 1e6, sum(p.num_fds() for p in family))
        for _ in range(15)
    ]
    return tuple(map(min, zip(*looks, strict=True)))
