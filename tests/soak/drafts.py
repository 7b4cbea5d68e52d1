"""Whole jobs in drafts of two dirty checkouts, while every kind of process is killed at random."""

import random
from collections import Counter

import psutil

from sessions.models import Job
from tests.soak.draft_client import CLIENTS_PER_REPOSITORY, FILES, DraftClient
from tests.soak.faults import LANGUAGE_SERVER, kill_at_random, working
from tests.support.checkouts import Repo, registered
from tests.support.hosts import web_server
from tests.support.programs import eventually
from tests.support.servers import is_alive, run, serving_with

_TARGETS = ["web", "worker", "redis", LANGUAGE_SERVER]
_OWNERS_STATUS = [" M shared.py", "M  staged.txt", "?? untracked.txt"]


def measure(report, folder, options):
    with web_server() as host:
        repos = [_dirty_repository(folder / name, host) for name in ("first", "second")]
        with serving_with("redis", REPOMCP_LANGUAGE_SERVERS="4") as server:
            server.expects_errors = True
            slots = range(CLIENTS_PER_REPOSITORY)
            clients = [DraftClient(server, repo, slot, host, options.seed) for repo in repos for slot in slots]
            with working(clients):
                kills, orphans = kill_at_random(server, random.Random(options.seed), options.minutes * 60, _TARGETS)
            eventually(lambda: not Job.objects.active().exists(), 150)
    _report_work(report, clients, kills)
    requests = Counter(line.split()[1].lstrip("/") for line, _ in host.seen)
    wrong = [name for client in clients for name in client.endings if not _landed_as_told(client, name, requests)]
    report.bar("jobs lost or doubled", len(wrong), at_most=0, detail=" ".join(wrong[:5]))
    faults = [fault for repo in repos for fault in _faults_of(repo)]
    report.bar("faults in the owner's Git", len(faults), at_most=0, detail="; ".join(faults))
    left = [*_processes_that_name(folder), *(orphan.name() for orphan in orphans if is_alive(orphan))]
    report.figure("orphans", f"{len(orphans)} processes were beneath a killed one")
    report.bar("processes left running", len(left), at_most=0, detail=" ".join(left))
    report.bar("audit verify's exit status", run("audit", "verify").returncode, at_most=0)


def _dirty_repository(path, host):
    repo = registered(Repo.create(path, FILES), {"network": {"allow": [host.host]}})
    repo.write({"staged.txt": "staged\n", "untracked.txt": "mine\n"})
    repo.write({"shared.py": FILES["shared.py"].replace("owner = 0", "owner = 1")})
    repo.git("add", "staged.txt")
    return repo


def _report_work(report, clients, kills):
    endings = Counter(how for client in clients for how in client.endings.values())
    downloads = Counter(state for client in clients for state in client.downloads.values())
    counts = sum((client.counts for client in clients), Counter())
    failures = [failure for client in clients for failure in client.failures]
    report.figure("drafts", f"{dict(endings)}, downloads {dict(downloads)}")
    report.figure("faults", f"killed {dict(kills)}; {dict(counts)}")
    report.bar("jobs that were refused or failed", len(failures), at_most=0, detail=" ".join(failures[:5]))
    report.bar("drafts committed", endings["commit"], at_least=1)
    report.bar("look-ups that a language server answered", counts["look-ups resolved"], at_least=1)


def _landed_as_told(client, name, requests):
    """Returns whether the job is in exactly one commit, or in none if it was discarded, and downloaded at most once."""
    repo = client.repo
    how = client.endings[name]
    commits = repo.git("log", "--branches", "--format=%H", f"--grep=^{name}$").split()
    has_run = client.downloads[name] == "exited"
    if len(commits) != int(how != "discard") or not int(has_run) <= requests[name] <= 1:
        return False
    if how == "discard":
        return not (repo / f"{name}.txt").exists()
    branch = "main" if how == "commit" else f"repomcp/{name}"
    has_edit = f"'{name}'" in repo.git("show", f"{commits[0]}:shared.py")
    return has_edit and (not has_run or repo.git("show", f"{branch}:{name}.txt", check=False) == name)


def _faults_of(repo):
    repo.git("fsck", "--strict", "--full")
    status = repo.git("status", "--short").split("\n")
    if status != _OWNERS_STATUS:
        yield f"{repo.name} has the status {status}"
    if repo.git("diff", "--numstat") != "1\t1\tshared.py" or "owner = 1" not in (repo / "shared.py").read_text():
        yield f"{repo.name} lost the owner's unstaged line"
    yield from (f"{lock} is left" for lock in (repo / ".git").rglob("*.lock"))


def _processes_that_name(folder):
    """Finds the server's processes, which have the state folder in their environment, and sandboxes of its files."""
    found = []
    for process in psutil.process_iter(["name", "cmdline", "environ"]):
        is_ours = str(folder) in str([process.info["cmdline"], process.info["environ"]])
        if is_ours and is_alive(process) and process.pid != psutil.Process().pid:
            found.append(process.info["name"])
    return found
