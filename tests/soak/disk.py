"""A small filesystem that really fills, holding the state folder and the checkout."""

import os
import subprocess
import sys
from contextlib import suppress

from tests.support.checkouts import Repo, registered
from tests.support.servers import run, serving
from tests.support.state import new_state, using_state

_INSIDE = "REPOMCP_TEST_OWN_MOUNTS"


def measure(report, folder, options):
    if not os.environ.get(_INSIDE):
        again = ["unshare", "--map-root-user", "--mount", sys.executable, "-m", __package__, "disk"]
        report.bar(
            "the full disk's exit status", subprocess.run(again, env={**os.environ, _INSIDE: "1"}).returncode, at_most=0
        )
        return
    (disk := folder / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "none", disk], check=True)
    try:
        with using_state(new_state(disk / "state")):
            _fill_and_free(report, disk)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def _fill_and_free(report, disk):
    repo = registered(Repo.create(disk / "project", {"a.py": "one\n"}), "coding")
    with serving() as server:
        server.expects_errors = True
        space = server.agent("developer").code(repo.record, exec=True)
        change = {
            "path": "a.py",
            "old_text": "one",
            "new_text": "two",
            "expected_sha256": space.hash_of("a.py"),
            "request_id": "1",
        }
        before = repo.snapshot()
        with suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
            while filler.write(b"x" * 4096):
                pass
        replies = [
            space.edit_file(**change),
            *(space.read_file(path="a.py") for _ in range(1000)),
            space.exec(cmd="touch b"),
        ]
        refused = {reply.text for reply in replies if reply.refused}
        report.figure("on a full disk", " | ".join(refused))
        unclear = [text for text in refused if not (text.startswith("UNAVAILABLE") and "disk" in text)]
        report.bar("unclear refusals", len(unclear) + sum(not replies[at].refused for at in (0, -2, -1)), at_most=0)
        report.bar("files changed meanwhile", repo.snapshot() != before, at_most=0)
        (disk / "filler").unlink()
        steps = [space.edit_file(**change), space.grep(pattern="two"), space.exec(cmd="cat a.py"), space.undo()]
        report.bar("calls that fail once there is room", sum(each.refused for each in steps), at_most=0)
        assert steps[2].json["output"] == "two\n" and repo.snapshot() == before
        report.bar("audit verify's exit status", run("audit", "verify").returncode, at_most=0)
