import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from repomcp_site.client.connection import Connection
from sessions.jobs.logs import read_ending
from tests.releases.stored import bring_back
from tests.releases.surface import broken, surface
from tests.support.postgres import ON_POSTGRES
from tests.support.servers import FREE_PORTS, cli, run, serving
from tests.support.state import using_state

RELEASES = sorted(path.parent for path in (Path(__file__).parents[1] / "releases").glob("*/surface.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@each_release
def test_every_promise_of_a_release_is_kept(release):
    assert broken(json.loads((release / "surface.json").read_text()), surface()) == []


@pytest.mark.parametrize(
    "change",
    [
        {"tool grep pattern": None},
        {"tool grep glob": "required"},
        {"tool grep new": "required"},
        {"tool grep limit maximum": 10},
        {"tool read_file start_line maximum": 1},
        {"tool grep pattern maxLength": 1},
        {"command up --port default": "1"},
        {"command up --tunnel =openai": None},
        {"migration repos/migrations/0001_initial.py": "edited"},
    ],
)
def test_a_broken_promise_is_noticed(change):
    assert RELEASES and broken(surface(), {**surface(), **change, "tool new x": "required"}) == list(change)


@each_release
@pytest.mark.skipif(ON_POSTGRES, reason="The stored state is SQLite's.")
def test_what_a_release_stored_opens_whole(release, tmp_path):
    facts, (state, repo) = json.loads((release / "facts.json").read_text()), bring_back(release, tmp_path)
    with using_state(state), serving() as server:
        rows = cli("audit", "list", "--limit", 1000)[-len(facts["audit"]) :]
        assert all(old.items() <= new.items() for old, new in zip(facts["audit"], rows, strict=True))
        assert facts["policy"].items() <= cli("policy", "show", "project").items()
        sessions = {each["name"]: (each["role"], each["state"]) for each in cli("session", "list")}
        assert sessions == {
            "Desktop": ("held", "active"),
            "Coder": ("developer", "revoked"),
            "Reader": ("code-reader", "active"),
        }
        space = server.agent(token="rmcp_l_" + facts["link"]).open("project")
        assert space.glob(pattern="**").lines == ["a.py", "made.txt"]
        desktop = Connection(lambda: server.origin, "Desktop", state / "bridges/desktop.json")
        assert "two" in str(desktop.request("tools/call", {"name": "fetch", "arguments": {"id": "project:a.py"}}))
        assert read_ending(facts["job"], 100) == "made\n" and "Made two." in str(
            cli("task", "report", "project", "work")
        )
        assert cli("root", "list")[0]["profile"] == "work"
        design = json.loads(run("go", "--request-id", "design", "--resume").stdout)
        assert Path(design["output_file"]).read_text() == "A design."
        cli("task", "undo", "project", "work")
        assert repo.git("status", "--short") == "" and run("audit", "verify").returncode == 0


@pytest.mark.slow
def test_up_backs_an_older_database_up_before_it_migrates(project, state):
    repo = project()
    call_command("migrate", "repomcp_site", "zero", verbosity=0, skip_checks=True)
    with serving() as server:
        [backup] = (state / "backups").iterdir()
        assert str(backup) in server.output and cli("open", "--print")["url"]
    if ON_POSTGRES:
        saved = subprocess.run(["pg_restore", "--file=-", backup], capture_output=True, text=True, check=True).stdout
    else:
        with closing(sqlite3.connect(backup)) as copy:
            saved = "".join(copy.iterdump())
    assert repo.name in saved and "repomcp_site_signinlink" not in saved


def test_state_from_a_newer_release_is_refused_and_left_alone(state):
    MigrationRecorder(connection).record_applied("repos", "9999_from_the_future")
    done = run("up", *FREE_PORTS)
    assert done.returncode == 1 and "newer release" in done.stderr and not (state / "backups").exists()
