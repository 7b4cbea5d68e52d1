"""A client of the load test. It tracks what the server acknowledged, to compare with what really happened."""

import random
from collections import Counter

import httpx2

from policies.audit import CLI
from policies.models import AuditEvent
from repos.git.location import locate
from sessions.models import Change
from sessions.workspaces import grants, tasks
from tests.support.agents import sha

# The files that the client's repository must have. Each edit adds a line to ledger.txt, and each job one to jobs.txt.
FILES = {
    **{f"src/part_{n}.py": f"def part_{n}(value):\n    return value * {n}\n" * 20 for n in range(100)},
    "ledger.txt": "end\n",
    "jobs.txt": "",
}
_READS = [
    ("read_file", {"path": "src/part_7.py"}),
    ("grep", {"pattern": r"part_4\d", "limit": 20}),
    ("symbols", {"operation": "definition", "symbol": "part_9"}),
    ("fast_context", {"prompt": "part_12 multiplies wrongly"}),
    ("git_status", {}),
]


class LoadClient:
    """Reads, edits and runs jobs in its own worktree. Like a real client, it retries a call whose connection broke."""

    def __init__(self, server, repo, number, seed):
        self.successful_calls = Counter()
        self.job_states = {}
        self.failures = []
        self.retries = 0
        self._name = f"client{number}"
        self._random = random.Random(seed + number)
        self._worktree = repo.path.with_name(f"tree{number}")
        self._expected_ledger = FILES["ledger.txt"]

        repo.git("worktree", "add", "-q", self._worktree)
        task = tasks.bind_task(repository=repo.record, name=self._name, location=locate(str(self._worktree)), actor=CLI)
        _, grant = grants.issue_grant(task=task, powers=grants.Powers(exec=True), actor=CLI)
        self._agent = server.agent("developer", name=self._name)
        self._workspace = self._agent.open(repo.name, mode="code", task=self._name, write_grant=grant)

    def work_until(self, stop):
        actions = [self._read] * 7 + [self._edit] * 2 + [self._run_job]
        while not stop.wait(self._random.uniform(0, 1)):
            self._random.choice(actions)()

    def count_wrong_changes(self):
        """Counts the edits and jobs that were acknowledged but did not happen, or that happened twice."""
        recorded_edits = Change.objects.filter(task__name=self._name, kind="edit").count()
        wrong = abs(recorded_edits - self.successful_calls["edit_file"])
        if (self._worktree / "ledger.txt").read_text() != self._expected_ledger:
            wrong += 1
        times_run = Counter((self._worktree / "jobs.txt").read_text().split())
        for label, state in self.job_states.items():
            is_missing = state == "exited" and times_run[label] == 0
            if is_missing or times_run[label] > 1:
                wrong += 1
        return wrong

    def count_wrong_audit_rows(self):
        """Counts the successful calls that have no audit row, and the rows that no call explains."""
        rows = AuditEvent.objects.filter(
            session_id=self._agent.session.pk, outcome="ok", tool__in=self.successful_calls
        )
        recorded_calls = Counter(rows.values_list("tool", flat=True))
        missing = (self.successful_calls - recorded_calls).total()
        extra = (recorded_calls - self.successful_calls).total()
        # A retried call may have a row for each attempt.
        return missing + max(extra - self.retries, 0)

    def _read(self):
        tool, arguments = self._random.choice(_READS)
        self._call(tool, **arguments)

    def _edit(self):
        ledger = self._expected_ledger
        line_number = ledger.count("\n")
        entry = f"{line_number}\nend"
        change = {"path": "ledger.txt", "old_text": "end", "new_text": entry, "expected_sha256": sha(ledger)}
        if self._call("edit_file", **change, request_id=entry):
            self._expected_ledger = ledger.replace("end", entry)

    def _run_job(self):
        label = f"job{len(self.job_states)}"
        reply = self._call("exec", cmd=f"echo {label} >> jobs.txt", request_id=label)
        while reply and reply.json["state"] in ("queued", "running"):
            reply = self._call("exec_poll", job_id=reply.json["job_id"])
        self.job_states[label] = reply.json["state"] if reply else None

    def _call(self, tool, **arguments):
        """Returns the reply. If the call fails or is refused, records that and returns None."""
        try:
            reply = self._call_with_retries(tool, arguments)
        except (AssertionError, httpx2.TimeoutException) as error:
            self.failures.append(f"{tool}: {error!r}")
            return None
        if reply.refused:
            self.failures.append(f"{tool}: {reply.text}")
            return None
        self.successful_calls[tool] += 1
        return reply

    def _call_with_retries(self, tool, arguments):
        while True:
            try:
                return getattr(self._workspace, tool)(**arguments)
            except (httpx2.NetworkError, httpx2.RemoteProtocolError):
                self.retries += 1
