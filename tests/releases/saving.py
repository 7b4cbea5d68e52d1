"""Saves a release's snapshot: its promises, and a state folder in which each feature was used once."""

import json
import shutil
from pathlib import Path

from repomcp_site.client.connection import Connection, Pending
from repomcp_site.install.database import prepare_database
from repos.checkout.registry import get_repository
from tests.releases.stored import COMMITTED_FILES, save_state
from tests.releases.surface import surface
from tests.support.checkouts import Repo
from tests.support.go import Go, do_the_job, opening_in, request
from tests.support.servers import cli, serving
from tests.support.state import blank_state, using_state

# The same on every machine, because the audit's signatures cover this path.
_SCRATCH = Path("/tmp/repomcp-release")
_KEYS = {"secret_key": "only for tests " * 4, "admin_path": "only-for-tests"}


def save_release(target):
    """Writes the snapshot to the folder `target`. Raises FileExistsError if it exists."""
    target.mkdir()
    with blank_state():
        promises = surface()
    (target / "surface.json").write_text(json.dumps(promises, indent=0, sort_keys=True) + "\n")

    state = _SCRATCH / "state"
    state.mkdir(parents=True)
    try:
        (state / "keys.json").write_text(json.dumps(_KEYS))
        with using_state(state):
            prepare_database()
            with serving() as server:
                facts = _use_each_feature(server, state)
        save_state(state, target / "state")
        (target / "facts.json").write_text(json.dumps(facts) + "\n")
    finally:
        shutil.rmtree(_SCRATCH)


def _use_each_feature(server, state):
    """Returns the facts that a later release must find in the state folder."""
    repo = Repo.create(_SCRATCH / "project", COMMITTED_FILES)
    _configure(repo)
    _sign_in_bridge(server, state)
    job_id = _edit_and_run_job(server)
    link_token = _complete_go_run(server, repo)
    return {
        "checkout": str(repo.path),
        "link": link_token.removeprefix("rmcp_l_"),
        "job": job_id,
        "policy": cli("policy", "show", "project"),
        "audit": cli("audit", "list", "--limit", 1000),
    }


def _configure(repo):
    repo.name = cli("repo", "add", repo.path, "--policy", "coding")["name"]
    policy = cli("policy", "show", repo.name)
    policy["read"]["exclude"] = ["private"]
    (_SCRATCH / "policy.json").write_text(json.dumps(policy))
    cli("policy", "set", repo.name, _SCRATCH / "policy.json")
    cli("root", "add", _SCRATCH, "--profile", "work")
    cli("role", "add", "held", "--permission", "content.read", "--repository", repo.name)


def _sign_in_bridge(server, state):
    client = Connection(lambda: server.origin, "Desktop", state / "bridges/desktop.json")
    try:
        client.sign_in()
    except Pending as pending:
        cli("approval", "approve", pending.approval_code, "--role", "held")
    client.sign_in()


def _edit_and_run_job(server):
    """Returns the job's id. The session is revoked afterwards."""
    agent = server.agent("developer", name="Coder", ttl_s=None)
    workspace = agent.code(get_repository("project"), exec=True)
    assert workspace.edit("a.py", "one", "two").ok
    job = workspace.exec(cmd="echo made | tee made.txt").json
    assert workspace.finish(outcome="completed", summary_markdown="Made two.").ok
    assert workspace.workspace_close().ok
    cli("session", "revoke", agent.session.pk)
    return job["job_id"]


def _complete_go_run(server, repo):
    """Returns the token of the link session that did the work, which stays active."""
    go = Go(*request("design", repo, "architecture", _SCRATCH)).wait_until_waiting()
    reader = server.agent(name="Reader", ttl_s=None)
    do_the_job(reader, opening_in(go.said), "A design.")
    exit_status, _ = go.end()
    assert exit_status == 0
    return reader.token
