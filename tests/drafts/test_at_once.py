"""Many drafts at once, against a real server, while the owner works."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.checkouts import Repo
from tests.support.drafts import allowed_agent, finish, land, owner_state
from tests.support.programs import eventually
from tests.support.racing import race
from tests.support.servers import require_sandbox

DRAFTS = 8
# Each draft has a line, and the owner has the last. They lie apart, so that the edits merge.
SHARED = "".join(f"slot {number}\n\n\n" for number in range(DRAFTS + 1))
FILES = {"shared.txt": SHARED, "key.pem": "hidden\n"}
# This passes only in a draft that holds its own work and no other's.
CHECK = 'test "$(grep done shared.txt)" = "$(cat part*.txt)"'


def work_as_owner(repos, stop):
    """Makes the same edits and commits in each repository, until told to stop."""
    for number in itertools.count():
        date = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{1_700_000_000 + number} +0000")
        text = SHARED.replace(f"slot {DRAFTS}", f"owner {number}")
        for repo in repos:
            repo.commit({"shared.txt": text}, **date)
            repo.write({"staged.txt": f"{number}\n"})
            repo.git("add", "staged.txt")
            repo.write({"staged.txt": f"{number}, and more\n", "untracked.txt": f"{number}\n"})
        if stop.wait(0.2):
            return text


def work_in_draft(agent, repo, number):
    space = agent.open(repo.name, mode="draft", task=f"part{number}")
    assert space.edit("shared.txt", f"slot {number}", f"done {number}").ok
    assert space.write_file(path=f"part{number}.txt", content=f"done {number}\n").ok
    if number % 2:
        assert space.draft_sync().json["conflicts"] == []
    job_id = space.verify_project().json["job_id"]
    eventually(lambda: space.exec_poll(job_id=job_id, wait_s=5).json["state"] not in ("queued", "running"), 120)
    assert space.exec_poll(job_id=job_id).json["passed"]
    assert finish(space)["state"] == "ready"


@pytest.mark.slow
def test_eight_drafts_are_edited_and_tested_at_once_and_all_land(server, project, tmp_path):
    require_sandbox()
    repo = project(FILES, {"checks": [{"id": "own", "command": CHECK}]})
    repo.git("clone", "-q", repo.path, tmp_path / "twin")
    # The owner does the same in this one, which no draft touches.
    twin = Repo(tmp_path / "twin")
    agents = [allowed_agent(repo, agent=server.agent("developer")) for _ in range(DRAFTS)]
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        owner = pool.submit(work_as_owner, [repo, twin], stop)
        try:
            race(DRAFTS, lambda number: work_in_draft(agents[number], repo, number))
        finally:
            stop.set()
    assert owner_state(repo) == owner_state(twin)
    for number in range(DRAFTS):
        assert land(repo, "commit", task=f"part{number}")["files"] == [f"part{number}.txt", "shared.txt"]
    assert (repo / "shared.txt").read_text() == owner.result().replace("slot", "done")
    assert repo.git("status", "--short") == twin.git("status", "--short")
    repo.git("fsck", "--strict")
