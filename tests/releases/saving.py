"""Saves a release's snapshot: its promises, and a state folder in which each feature was used once."""

import json
import shutil
from pathlib import Path

from repomcp_site.client.connection import Connection, Pending
from repomcp_site.install.database import prepare_database
from repos.checkout.registry import get_repository
from tests.releases.service_file import save_service_file
from tests.releases.stored import COMMITTED_FILES, save_state, snapshot_folder
from tests.releases.surface import surface
from tests.support import state as test_state
from tests.support.checkouts import Repo
from tests.support.drafts import allowed_agent, finish
from tests.support.go import Go, do_the_job, opening_in, request
from tests.support.postgres import ON_POSTGRES
from tests.support.servers import cli, serving
from tests.support.state import blank_state, using_state

# The same on every machine, because the audit's signatures cover this path.
_SCRATCH = Path("/tmp/repomcp-release")
_KEYS = {"secret_key": "only for tests " * 4, "admin_path": "only-for-tests"}


def save_release(target):
    """Writes the snapshot to the folder `target`. On PostgreSQL, it adds only the state. It overwrites nothing."""
    snapshot_folder(target).mkdir()
    state = _SCRATCH / "state"
    state.mkdir(parents=True)
    (state / "keys.json").write_text(json.dumps(_KEYS))
    try:
        with blank_state():
            if ON_POSTGRES:
                test_state.postgres.create(state)
            else:
                (target / "surface.json").write_text(json.dumps(surface(), indent=0, sort_keys=True) + "\n")
            with using_state(state):
                prepare_database()
                with serving() as server:
                    facts = _use_each_feature(server, state)
                save_state(state, facts, target)
                if not ON_POSTGRES:
                    save_service_file(state, target)
    finally:
        shutil.rmtree(_SCRATCH)


def _use_each_feature(server, state):
    """Returns the facts that a later release must find in the state folder."""
    repo = Repo.create(_SCRATCH / "project", COMMITTED_FILES)
    _configure(repo)
    _sign_in_bridge(server, state)
    job_id = _edit_and_run_job(server)
    link_token = _complete_go_run(server, repo)
    draft_diff = _work_in_draft(server, repo)
    return {
        "draft": draft_diff,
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


def _work_in_draft(server, repo):
    """Leaves a draft open, with an edit, a job's file, a review and a comment. Returns its diff."""
    agent = allowed_agent(repo, "--exec", agent=server.agent("developer", name="Drafter", ttl_s=None))
    workspace = agent.open(repo.name, mode="draft", task="drafted")
    assert workspace.write_file(path="drafted.py", content="three\n").ok
    assert workspace.exec(cmd="echo four > built.txt", wait_s=45).json["exit_code"] == 0
    finish(workspace, summary_markdown="Drafted three.", commit_message="Add three")
    review = agent.open(repo.name, mode="review", task="drafted")
    findings = [{"path": "drafted.py", "line": 1, "text": "Found in review."}]
    assert review.finish(outcome="ship", summary_markdown="Reviewed.", findings=findings).ok
    cli("draft", "comment", repo.name, "drafted", "Said by the owner.", "--path", "drafted.py", "--line", 1)
    return cli("draft", "diff", repo.name, "drafted")


def _complete_go_run(server, repo):
    """Returns the token of the link session that did the work, which stays active."""
    go = Go(*request("design", repo, "architecture", _SCRATCH)).wait_until_waiting()
    reader = server.agent(name="Reader", ttl_s=None)
    do_the_job(reader, opening_in(go.said), "A design.")
    exit_status, _ = go.end()
    assert exit_status == 0
    return reader.token
