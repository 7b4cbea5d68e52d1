import html
import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest import mock

import httpx2
import pytest
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils.html import strip_tags

from repomcp_site.client.connection import Connection
from repomcp_site.web import agent_urls, routing
from repos.models import Repository
from sessions.jobs.logs import read_ending
from sessions.models import Allowance, Draft, Task
from tests.releases import routes
from tests.releases.names import name_promises
from tests.releases.service_file import service_command
from tests.releases.stored import restore_state, saved_facts
from tests.releases.surface import broken_promises, saved_surface, surface
from tests.support.agents import CLIENT_OPTIONS, RemoteAgent
from tests.support.drafts import allowed_agent, land
from tests.support.postgres import ON_POSTGRES
from tests.support.servers import FREE_PORTS, cli, run, serving
from tests.support.state import new_state, using_state

RELEASES = sorted(path.parent for path in (Path(__file__).parents[1] / "releases").glob("*/surface.json"))
for_each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@pytest.fixture(scope="module")
def current_surface(tmp_path_factory):
    with using_state(new_state(tmp_path_factory.mktemp("surface") / "state")):
        return surface()


@for_each_release
def test_every_promise_of_a_release_is_kept(release, current_surface):
    assert broken_promises(saved_surface(release), current_surface) == []


@pytest.mark.parametrize(
    ("key", "new_value"),
    [
        ("tool grep pattern", None),
        ("tool grep glob", "required"),
        ("tool grep new", "required"),
        ("tool grep limit maximum", 10),
        ("tool read_file start_line maximum", 1),
        ("tool grep pattern maxLength", 1),
        ("command up --port default", "1"),
        ("command up --tunnel =openai", None),
        ("migration repos/migrations/0001_initial.py", "edited"),
        ("route agent POST /mcp", None),
        ("route agent WebSocket /events", None),
        ("route tunnel POST /t/{token}/mcp", None),
        ("route admin /audit/", None),
        ("route admin WebSocket /live/", None),
        ("action approval-approve", None),
        ("setting REPOMCP_MAX_JOBS", None),
        ("setting REPOMCP_MAX_JOBS default", 16),
        ("setting REPOMCP_MAX_JOBS minimum", 2),
        ("setting REPOMCP_MAX_JOBS maximum", 999),
        ("setting REPOMCP_WATCH =off", None),
        ("task run_job", None),
        ("app agent_sessions", None),
        ("table repos_repository", None),
        ("python sessions.opening", None),
        ("python repos.checkout:Checkout", None),
    ],
)
def test_a_broken_promise_is_noticed(current_surface, key, new_value):
    """A new value of None removes the promise. The new tool is there to show that an addition breaks nothing."""
    changed = {**current_surface, "tool new x": "required", key: new_value}
    if new_value is None:
        del changed[key]
    assert broken_promises(saved_surface(RELEASES[0]), changed) == [key]


def test_a_public_name_that_no_longer_imports_is_not_promised(state, monkeypatch, current_surface):
    monkeypatch.setitem(sys.modules, "sessions.opening", None)
    monkeypatch.delattr("repos.checkout.Checkout")
    python_names = {key for key in current_surface if key.startswith("python ")}
    assert python_names - dict(name_promises()).keys() == {"python sessions.opening", "python repos.checkout:Checkout"}


def test_every_route_of_the_listeners_is_probed():
    with mock.patch.object(routing, "URLRouter", wraps=routing.URLRouter) as router:
        routing.build_listeners()
    patterns = [route.pattern for call in router.call_args_list for route in call.args[0]]
    patterns += [route.pattern for route in agent_urls.urlpatterns]
    probed = [path.format(token="x") for _, path in routes.HTTP_ROUTES]
    probed += routes.WEBSOCKET_ROUTES
    probed += [f"/{settings.ADMIN_PATH}{path}" for path in routes.ADMIN_WEBSOCKET_ROUTES]
    for pattern in patterns:
        assert any(pattern.match(path.removeprefix("/")) for path in probed), f"Add {pattern} to {routes.__name__}"


@for_each_release
@pytest.mark.slow
@pytest.mark.database
def test_a_releases_service_file_starts_the_server_and_its_state_still_works(release, tmp_path):
    facts = saved_facts(release)
    state, repo = restore_state(release, tmp_path)
    with using_state(state), serving(command=service_command(release, state)) as server:
        check_stored_records(facts)
        assert Repository.objects.get().awaits_consent == (release.name == "0.1.0")
        check_link_token(server, "rmcp_l_" + facts["link"])
        check_refresh_token(server, state / "bridges/desktop.json")
        check_stored_results(facts)
        with httpx2.Client(follow_redirects=True, **CLIENT_OPTIONS) as admin:
            admin.base_url = admin.get(json.loads(run("open", "--print", "--json").stdout)["url"]).url
            check_stored_pages(admin, facts)
            cli("task", "undo", "project", "work")
            assert repo.git("status", "--short") == ""
            assert "undone" in page_text(admin, task_url()).lower()
            if "draft" in facts:
                check_stored_draft(admin, facts, repo)
        check_new_draft(server, repo)
        cli("audit", "verify")


def task_url():
    return f"tasks/{Task.objects.get(name='work').pk}/"


def check_stored_draft(admin, facts, repo):
    assert cli("draft", "diff", "project", "drafted") == facts["draft"]
    assert Allowance.objects.get().exec
    draft_page = page_text(admin, f"drafts/{Draft.objects.get().pk}/")
    for shown in ("Drafted three.", "Found in review.", "Said by the owner."):
        assert shown in draft_page
    cli("draft", "land", "project", "drafted", "--as", "commit")
    assert repo.git("show", "--format=%s", "--name-only").split("\n") == ["Add three", "", "built.txt", "drafted.py"]


def check_new_draft(server, repo):
    repo.name = "project"
    workspace = allowed_agent(repo, agent=server.agent("developer")).open(repo.name, mode="draft", task="fix")
    assert workspace.edit("a.py", "one", "upgraded").ok
    land(repo, "commit")
    assert repo.git("show", "HEAD:a.py") == "upgraded"


def check_stored_records(facts):
    latest_rows = cli("audit", "list", "--limit", 1000)[-len(facts["audit"]) :]
    for saved_row, row in zip(facts["audit"], latest_rows, strict=True):
        assert saved_row.items() <= row.items()
    assert facts["policy"].items() <= cli("policy", "show", "project").items()
    assert cli("root", "list")[0]["profile"] == "work"
    sessions = {session["name"]: (session["role"], session["state"]) for session in cli("session", "list")}
    assert sessions.pop("Drafter", None) == (("developer", "active") if "draft" in facts else None)
    assert sessions == {
        "Desktop": ("held", "active"),
        "Coder": ("developer", "revoked"),
        "Reader": ("code-reader", "active"),
    }


def check_stored_pages(admin, facts):
    """The release's changes and audit rows show in the admin, and its job is listed among what left."""
    task_page = page_text(admin, task_url())
    for shown in ("a.py", "made.txt", "Made two."):
        assert shown in task_page
    markup = admin.get(task_url()).text
    lines = re.findall(r'<div class="line (added|removed)".*?<code>(.*?)</code>', markup)
    assert {("removed", "one"), ("added", "two"), ("added", "made")} <= {
        (kind, strip_tags(code)) for kind, code in lines
    }
    assert "undone" not in task_page.lower()
    [job_row] = [row for row in facts["audit"] if row["tool"] == "exec" and "made.txt" in row["detail"]]
    session_id = job_row["session_id"]
    audit_page = page_text(admin, f"audit/?session={session_id}")
    for row in facts["audit"]:
        if row["session_id"] == session_id:
            assert all(text in audit_page for text in (row["tool"], row["detail"], *row["paths"]))
    what_left = page_text(admin, f"what-left/?session={session_id}")
    assert all(text in what_left for text in ("a.py", job_row["detail"]))
    # The first release did not count the bytes of a job's output.
    sent_bytes = len("made\n") if "sources" in job_row else None
    assert ("not counted" in what_left) == (sent_bytes is None)
    disclosed = cli("audit", "disclosed", session_id)
    assert disclosed["files"] == [{"repository": "project", "path": "a.py"}]
    assert [(job["command"], job["bytes"]) for job in disclosed["jobs"]] == [(job_row["detail"], sent_bytes)]


def page_text(admin, path):
    return html.unescape(strip_tags(admin.get(path).raise_for_status().text))


def check_link_token(server, token):
    as_bearer = server.agent(token=token)
    in_url = RemoteAgent(f"{server.origin}/t/{token}/mcp", token=token)
    del in_url.http.headers["authorization"]
    for agent in (as_bearer, in_url):
        assert agent.open("project").glob(pattern="**").lines == ["a.py", "made.txt"]


def check_refresh_token(server, bridge_file):
    saved = json.loads(bridge_file.read_text())
    bridge = Connection(lambda: server.origin, "Desktop", bridge_file)
    assert "two" in str(bridge.request("tools/call", {"name": "fetch", "arguments": {"id": "project:a.py"}}))

    # Any other OAuth client refreshes its token itself, and keeps the limits of its custom role.
    form = {"grant_type": "refresh_token", "client_id": saved["client_id"], "refresh_token": saved["refresh_token"]}
    tokens = server.http.post(f"{server.origin}/oauth/token", data=form).raise_for_status().json()
    agent = server.agent(token=tokens["access_token"])
    assert "two" in agent.call("fetch", id="project:a.py").ok
    assert agent.call("repository_list").code == "FORBIDDEN"


def check_stored_results(facts):
    assert read_ending(facts["job"], 100) == "made\n"
    assert "Made two." in str(cli("task", "report", "project", "work"))
    finished_run = json.loads(run("go", "--request-id", "design", "--resume").stdout)
    assert Path(finished_run["output_file"]).read_text() == "A design."


@pytest.mark.slow
@pytest.mark.database
def test_up_backs_an_older_database_up_before_it_migrates(project, state):
    repo = project()
    call_command("migrate", "repomcp_site", "zero", verbosity=0, skip_checks=True)
    with serving() as server:
        [backup] = (state / "backups").iterdir()
        assert str(backup) in server.output
        assert cli("open", "--print")["url"]
    if ON_POSTGRES:
        dump = subprocess.run(["pg_restore", "--file=-", backup], capture_output=True, text=True, check=True).stdout
    else:
        with closing(sqlite3.connect(backup)) as database:
            dump = "".join(database.iterdump())
    assert repo.name in dump
    assert "repomcp_site_signinlink" not in dump


def test_state_from_a_newer_release_is_refused_and_left_alone(state):
    MigrationRecorder(connection).record_applied("repos", "9999_from_the_future")
    result = run("up", *FREE_PORTS)
    assert result.returncode == 1
    assert "newer release" in result.stderr
    assert not (state / "backups").exists()
