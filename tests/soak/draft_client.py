"""A model and its owner, who do one whole job after another: open a draft, edit, download, look up, finish, land."""

import itertools
import random
import subprocess
import time
from collections import Counter

import httpx2

from repomcp_site.install.runtime import command_line
from sessions.models import Draft
from tests.support.drafts import allowed_agent
from tests.support.servers import user_environment

CLIENTS_PER_REPOSITORY = 3
_GAP = "#\n" * 8
# Each client of a repository changes its own line of shared.py, and so does the owner, who never commits that.
FILES = {
    "shared.py": _GAP.join(["owner = 0\n", *(f"slot_{slot} = 'none'\n" for slot in range(CLIENTS_PER_REPOSITORY))]),
    "cart.py": "class Cart:\n    def total(self):\n        return 1\n",
    "pay.py": "from cart import Cart\n\nCart().total()\n",
    "staged.txt": "committed\n",
}
_LANDING_TRIES = 40


class DraftClient:
    """Tracks what the server acknowledged. Like a real client, it retries a call whose connection broke."""

    def __init__(self, server, repo, slot, host, seed):
        self.repo = repo
        self.counts = Counter()
        self.failures = []
        # For each job's name: how its draft ended, and the state of its download.
        self.endings = {}
        self.downloads = {}
        self._slot = slot
        self._host = host
        self._random = random.Random(f"{seed} {repo.name} {slot}")
        self._agent = allowed_agent(repo, "--exec", agent=server.agent("developer"))
        self._last_committed = "none"
        self._landing_s = 1.0

    def work_until(self, stop):
        for number in itertools.count():
            if stop.is_set():
                return
            try:
                self._do_job(f"{self.repo.name}-{self._slot}-{number}")
            except (AssertionError, httpx2.TimeoutException) as error:
                self.failures.append(repr(error)[:300])

    def _do_job(self, name):
        request = {"mode": "draft", "task": name, "exec": True, "request_id": name}
        space = self._retrying(self._agent.open, self.repo.name, **request)
        old_line, new_line = (f"slot_{self._slot} = '{value}'" for value in (self._last_committed, name))
        patch = f"*** Begin Patch\n*** Update File: shared.py\n-{old_line}\n+{new_line}\n*** End Patch\n"
        assert self._retrying(space.apply_patch, patch=patch, request_id="patch").ok
        self._download(space, name)
        uses = self._retrying(space.symbols, operation="references", symbol="Cart.total")
        assert "pay.py" in uses.files, uses.text
        self.counts["look-ups resolved" if "resolved by" in uses.text else "look-ups by name"] += 1
        if self._random.random() < 0.3:
            assert self._retrying(space.draft_sync, request_id="sync").json["conflicts"] == []
        assert self._retrying(space.finish, outcome="completed", summary_markdown=name).ok
        self._end(name, self._random.choice(["commit", "commit", "commit", "branch", "discard"]))

    def _download(self, space, name):
        self._host.pages[f"/{name}"] = ("text/plain", f"{name}\n".encode())
        command = f"sleep {self._random.uniform(0, 2):.1f}; curl -sf {self._host.url}/{name} >> {name}.txt"
        job = self._retrying(space.exec, cmd=command, request_id="download").json
        while job["state"] in ("queued", "running"):
            job = self._retrying(space.exec_poll, job_id=job["job_id"]).json
        assert job["state"] != "exited" or job["exit_code"] == 0, job
        self.downloads[name] = job["state"]

    def _end(self, name, how):
        """Runs the owner's command until the draft has ended. Half of the runs are killed in their second half."""
        arguments = ["discard"] if how == "discard" else ["land", "--as", how]
        command = [*command_line(), "draft", *arguments, self.repo.name, name]
        problem = ""
        for _ in range(_LANDING_TRIES):
            started = time.monotonic()
            is_doomed = self._random.random() < 0.5
            timeout = self._landing_s * self._random.uniform(0.5, 1) if is_doomed else 120
            try:
                result = subprocess.run(command, env=user_environment(), capture_output=True, timeout=timeout)
            except subprocess.TimeoutExpired:
                self.counts["landings killed"] += 1
            else:
                problem = result.stderr
                if result.returncode == 0:
                    self._landing_s = time.monotonic() - started
            if not Draft.objects.get(task__name=name).is_active:
                self.endings[name] = how
                if how == "commit":
                    self._last_committed = name
                return
        raise AssertionError(f"{name} never ended: {problem}")

    def _retrying(self, call, *arguments, **options):
        while True:
            try:
                return call(*arguments, **options)
            except (httpx2.NetworkError, httpx2.RemoteProtocolError):
                self.counts["calls retried"] += 1
