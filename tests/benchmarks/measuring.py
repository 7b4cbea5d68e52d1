import http.client
import json
import statistics
import subprocess
import time
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import psutil

from tests.support.agents import HEADERS, Agent, Reply
from tests.support.programs import eventually
from tests.support.servers import cli
from tests.support.state import blank_state, new_state, using_state


class Report:
    def __init__(self):
        self.missed, self.left_out = [], []

    def bar(self, name, value, *, at_most=None, at_least=None, detail=""):
        holds = value <= at_most if at_least is None else value >= at_least
        self.missed += [] if holds else [name]
        limit = f"at most {at_most}" if at_least is None else f"at least {at_least}"
        print(f"{'ok    ' if holds else 'MISSED'} {name}: {value:,.2f} ({limit}) {detail}", flush=True)

    def ratio(self, name, ours, theirs, rounds, *, at_most=None, faster=None):
        mine, other = medians([ours, theirs], rounds)
        detail = f"[{mine * 1000:,.1f} ms against {other * 1000:,.1f} ms]"
        self.bar(name, other / mine if faster else mine / other, at_most=at_most, at_least=faster, detail=detail)

    def figure(self, name, text):
        print(f"       {name}: {text}", flush=True)

    def leave_out(self, part, reason):
        self.left_out.append(part)
        print(f"NOT RUN {part}: {reason}", flush=True)

    def conclude(self):
        print(f"{len(self.missed)} bars missed; {len(self.left_out)} parts not run.")
        return bool(self.missed)


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians(works, rounds):
    """They take turns, so that whatever else the machine does falls on all alike. The first turns only warm up."""
    times = [[timed(work) for work in works] for _ in range(rounds + 2)][2:]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def program(*command, cwd):
    return lambda: subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True)


def memory_mb(server):
    top = psutil.Process(server.runtime.pid)
    return sum(each.memory_info().rss for each in (top, *top.children(recursive=True))) / 1e6


def await_index(name, seconds=3600):
    eventually(
        lambda: time.sleep(0.2) or next(r for r in cli("repo", "list") if r["name"] == name)["index"] == "ready",
        seconds,
    )


class LeanAgent(Agent):
    """On one kept connection, with as little cost of its own as a client can have."""

    def __init__(self, url, role="developer"):
        super().__init__(role)
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
        self._headers = {**HEADERS, "content-type": "application/json", "authorization": f"Bearer {self.token}"}

    def call(self, tool, /, **arguments):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        self._connection.request("POST", "/mcp", json.dumps(body).encode(), self._headers)
        result = json.loads(self._connection.getresponse().read())["result"]
        assert not result.get("isError"), result
        return Reply(result["content"][0]["text"], False)


def run_parts(package, parts, options):
    """Each part gets a state folder of its own. True if a bar was missed."""
    report = Report()
    with blank_state():
        for part in parts:
            with TemporaryDirectory(prefix="repomcp-") as folder, using_state(new_state(Path(folder, "state"))):
                import_module(f"{package}.{part}").measure(report, Path(folder).resolve(), options)
    return report.conclude()
