import os
import random
import subprocess
import time

import pytest
from django.utils import timezone

from policies.rules.masking import MASK
from repomcp_site.install.runtime import command_line
from sessions.models import Job, Workspace
from tests.support.checkouts import FORGE_TOKEN, KEY_BODY, PRIVATE_KEY
from tests.support.programs import eventually
from tests.support.racing import race
from tests.support.servers import BROKERS, cli, is_alive, processes_with, serving_with, user_environment

# The manual promises that a job ends this soon after it loses its authority.
PROMISED_S = 2


@pytest.fixture(scope="module", params=BROKERS)
def server(module_state, request):
    with serving_with(request.param) as started:
        yield started


@pytest.fixture
def nap():
    """A length of sleep by which its process can be found."""
    return f"300.{random.SystemRandom().randrange(10**9)}"


def started(space, cmd, nap, **options):
    job = space.exec(cmd=cmd, wait_s=0, **options).json["job_id"]
    eventually(lambda: processes_with(nap))
    return job


def test_a_quick_command_answers_in_the_same_call(running):
    repo, space = running({"src/a.py": ""})
    job = space.exec(cmd="pwd; cat; echo é >&2; exit 3", cwd="src", wait_s=45).json
    assert job == {
        "job_id": job["job_id"],
        "state": "exited",
        "exit_code": 3,
        "output": f"{repo.path}/src\né\n",
        "cursor": None,
        "changed_files": [],
        "ports": [],
        "blocked_hosts": [],
    }
    tools = [row["tool"] for row in cli("audit", "list", "--repository", repo.name)]
    assert tools[-3:] == ["exec", "job end", "exec result"]


def test_commands_need_a_grant_with_exec(running):
    repo, space = running(exec=False)
    assert (
        space.exec(cmd="touch ran").code == space.exec_poll().code == space.exec_cancel(job_id="x").code == "FORBIDDEN"
    )
    assert space.agent.open(repo.name).verify_project().code == "FORBIDDEN"


def test_a_command_never_runs_twice(running):
    repo, space = running()
    jobs = race(6, lambda _: space.exec(cmd="echo ran >> count", request_id="1", wait_s=45).json["job_id"])
    assert len(set(jobs)) == 1 and (repo / "count").read_text() == "ran\n"
    assert space.exec(cmd="true", request_id="1").code == "REQUEST_CONFLICT"


def test_a_long_command_is_followed_limited_and_cancelled(running, nap):
    _, space = running()
    job = started(
        space,
        f"printf begun; (trap 'sleep 0.3; echo tidied; exit' TERM; sleep {nap} & wait) | (trap '' TERM; cat)",
        nap,
    )
    cursor = eventually(
        lambda: (seen := space.exec_poll(job_id=job, wait_s=0).json)["output"] == "begun" and seen["cursor"]
    )
    assert space.exec(cmd="true").code == "BUSY"
    background = [space.exec(cmd=f"sleep {nap}", background=True) for _ in range(5)]
    assert [reply.code for reply in background] == ["ok"] * 4 + ["BUSY"]
    assert space.exec_cancel(job_id=job).json["state"] == "cancelled"
    assert "tidied" in space.exec_poll(job_id=job, cursor=cursor).json["output"]
    assert len(space.exec_poll().json["jobs"]) == 5
    space.workspace_close()
    eventually(lambda: not processes_with(nap), PROMISED_S)


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_time_limit_leaves_nothing_and_keeps_the_output(running, nap, sandbox):
    _, space = running(sandbox=sandbox)
    job = space.exec(cmd=f"echo so far; sleep {nap} | cat", timeout_s=1, wait_s=45).json
    assert (job["state"], job["exit_code"]) == ("timed_out", None) and job["output"].startswith("so far\n")
    assert space.exec(cmd=f"sleep {nap} &", wait_s=45).json["state"] == "exited"
    eventually(lambda: not processes_with(nap))


@pytest.mark.parametrize(
    "ending",
    [
        lambda repo, space: cli("session", "revoke", space.agent.session.pk),
        lambda repo, space: cli("session", "role", space.agent.session.pk, "code-reader"),
        lambda repo, space: Workspace.objects.filter(repository=repo.record).update(expires_at=timezone.now()),
    ],
    ids=["revoked", "role", "expired"],
)
def test_losing_authority_ends_even_a_job_that_ignores_term(running, nap, ending):
    repo, space = running()
    job = started(space, f"trap '' TERM; sleep {nap}", nap)
    sleepers = processes_with(nap)
    ending(repo, space)
    eventually(lambda: not any(map(is_alive, sleepers)), PROMISED_S)
    eventually(lambda: Job.objects.get(pk=job).state == "cancelled")


def test_a_jobs_changes_are_listed_and_can_be_undone(running):
    files = {"src/a.py": "one\r\n", "docs/b.md": "keep\n", "run.sh": "", **{f"many/{n}": f"{n}" for n in range(30)}}
    repo, space = running(files, {"write": {"include": ["src/**"]}})
    repo.write({"src/dirty.py": "uncommitted\n"})
    before = repo.snapshot()
    cmd = "echo two > src/a.py; rm -r docs src/dirty.py; mkdir src/new; echo x > src/new/c.py; chmod +x run.sh; touch many/1"
    job = space.exec(cmd=cmd, wait_s=45).json
    assert job["changed_files"] == ["docs/b.md", "run.sh", "src/a.py", "src/dirty.py", "src/new/c.py"]
    assert job["outside_write_policy"] == ["docs/b.md", "run.sh"]
    assert space.undo().json["undone"] == job["change_id"] and repo.snapshot() == before


def test_undo_leaves_ignored_files_that_a_job_brought_into_view(running):
    repo, space = running({".gitignore": "/data/*.db\n", "data/keep.txt": "keep\n"})
    repo.write({"data/app.db": "the owner's\n"})
    assert space.exec(cmd="mv data store; echo more >> store/app.db", wait_s=45).json["not_undoable"] == [
        "store/app.db"
    ]
    assert space.undo().ok and (repo / "data/keep.txt").exists() and (repo / "store/app.db").exists()


def test_undo_leaves_an_ignored_file_that_was_moved_between_the_sandboxs_mounts(running):
    repo, space = running({".gitignore": "notes.txt\n", "src/a.py": ""})
    repo.write({"notes.txt": "the owner's\n", "src/.env": "x"})
    job = space.exec(cmd="mv notes.txt src/seen.py; echo x > src/a.py", wait_s=45).json
    assert job["not_undoable"] == ["src/seen.py"] and space.undo().ok and (repo / "src/seen.py").exists()


def test_links_and_nested_repositories_are_reported_and_block_no_undo(running):
    repo, space = running({"a.py": "a\n", "b.py": "b\n", "sub/c.py": ""})
    (repo / "old").symlink_to("a.py")
    time.sleep(0.03)
    job = space.exec(cmd="rm old; ln -s a.py new; ln b.py twin; git init -q sub; echo x > a.py", wait_s=45).json
    assert job["not_undoable"] == ["b.py", "new", "old", "sub/.git", "twin"]
    assert space.undo().ok and (repo / "a.py").read_text() == "a\n"


def test_undo_swaps_files_and_folders_back(running):
    repo, space = running({"pkg/sub/f.txt": "f\n", "a.rb": "a\n", "b.rb": "b\n", "c.rb": "c\n"})
    before = repo.snapshot()
    space.exec(cmd="rm -r pkg/sub ?.rb; echo x > pkg/sub; mkdir a.rb b.rb; echo y > b.rb/y; ln -s pkg c.rb", wait_s=45)
    assert "'c.rb' is now a link" in space.undo().text
    (repo / "c.rb").unlink()
    cli("task", "undo", repo.name, "work")
    assert repo.snapshot() == before


def test_edits_and_a_background_job_keep_their_order_in_the_journal(running, nap):
    repo, space = running()
    before = repo.snapshot()
    job = started(space, f"echo job >> a.py; sleep {nap}", nap, background=True)
    assert space.edit("a.py", "one", "edit").ok and space.write_file(path="b.py", content="").ok
    assert space.exec_cancel(job_id=job).json["changed_files"] == ["a.py"]
    cli("task", "undo", repo.name, "work", "--include-background")
    assert repo.snapshot() == before


def test_logs_are_masked_and_free_of_our_tokens(running, state):
    _, space = running({"a.py": f"{FORGE_TOKEN}\n{PRIVATE_KEY}\n"})
    cmd = f"head -3 a.py; sleep 0.3; tail -2 a.py; echo {space.token} {space.agent.token}; env"
    job = space.exec(cmd=cmd, wait_s=45).json
    stored = "".join(path.read_text() for path in (state / "jobs" / job["job_id"]).iterdir())
    everything = job["output"] + stored + str(cli("audit", "list")) + space.exec_poll().ok
    assert job["output"].count(MASK) == 7
    assert not any(
        secret in everything for secret in (FORGE_TOKEN, KEY_BODY, space.token, space.agent.token, "REPOMCP")
    )


@pytest.mark.slow
def test_a_flood_of_output_keeps_its_head_and_tail_and_disturbs_nothing(running, server, state):
    _, space = running(policy={"limits": {"page_bytes": 1_000_000}})
    assert space.exec(cmd="true", wait_s=45).ok
    processes = [server.child("repomcp_site.worker"), server.child("repomcp_site.web")]
    # The last byte waits for a file, so that some calls are sure to come while the output is unfinished.
    flood = "printf START; head -c 600000000 /dev/zero | tr '\\0' x; touch done; until [ -e seen ]; do sleep .1; done"
    memory = [sum(process.memory_info().rss for process in processes)]
    job_id = space.exec(cmd=f"{flood}; printf END", wait_s=0).json["job_id"]

    def has_flooded():
        assert space.read_file(path="a.py").lines[1] == "1\tone"
        memory.append(sum(process.memory_info().rss for process in processes))
        return not space.read_file(path="done").refused

    eventually(has_flooded, 120)
    assert max(memory) - memory[0] < 100_000_000
    assert space.write_file(path="seen", content="").ok
    eventually(lambda: not Job.objects.active().exists())
    job = space.exec_poll(job_id=job_id).json
    assert job["exit_code"] == 0 and job["output"].startswith("STARTx") and job["output_ending"].endswith("xEND")
    assert sum(path.stat().st_size for path in (state / "jobs" / job["job_id"]).iterdir()) <= 4 * 1024 * 1024
    text = job["output"]
    while job["cursor"]:
        text += (job := space.exec_poll(job_id=job["job_id"], cursor=job["cursor"]).json)["output"]
    assert "bytes of output were dropped" in text and text.endswith("xEND")


@pytest.mark.parametrize("sandbox", [True, False])
def test_a_killed_worker_gives_lost_no_orphan_and_a_working_next_job(server, running, nap, sandbox):
    _repo, space = running(sandbox=sandbox)
    job = started(space, f"echo ran >> a.py; sleep {nap}", nap)
    server.child("repomcp_site.worker").kill()
    lost = space.exec_poll(job_id=job, wait_s=45).json
    assert (lost["state"], lost["changed_files"]) == ("lost", ["a.py"])
    eventually(lambda: not processes_with(nap))
    assert space.exec(cmd="cat a.py", wait_s=45).json["output"] == "one\nran\n"


@pytest.mark.slow
@pytest.mark.database
def test_a_second_worker_takes_jobs_and_none_runs_twice(running, server):
    repo, space = running()
    redis = {"REPOMCP_REDIS_URL": server.redis.url} if hasattr(server, "redis") else {}
    first = server.child("repomcp_site.worker")
    with subprocess.Popen([*command_line(), "worker"], env={**user_environment(), **redis}) as second:
        try:
            first.suspend()
            assert space.exec(cmd="echo 0 >> ran", wait_s=45).json["exit_code"] == 0
            first.resume()
            assert all(space.exec(cmd=f"echo {number} >> ran", wait_s=45).ok for number in range(1, 10))
        finally:
            first.resume()
            second.terminate()
    assert (repo / "ran").read_text().split() == list("0123456789")


def test_stopping_the_service_ends_its_jobs(server, running, nap):
    job = started(running()[1], f"trap '' TERM; sleep {nap}", nap)
    sleepers = processes_with(nap)
    os.kill(server.runtime.pid, 9)
    eventually(lambda: not any(map(is_alive, sleepers)), PROMISED_S)
    eventually(lambda: Job.objects.get(pk=job).state == "cancelled")
