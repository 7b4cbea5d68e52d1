import json
import os
import shutil
from importlib.metadata import version
from pathlib import Path

import django

# The same on every machine, because the audit's seals cover it.
SCRATCH = Path("/tmp/repomcp-release")


def use(server, repo):
    """Uses the product a little in each way, and gives what a later release must find again."""
    from repomcp_site.client.connection import Connection, Pending
    from repos.checkout.registry import get_repository
    from tests.support.go import Go, do_the_job, opening_in, request
    from tests.support.servers import cli

    policy = cli("policy", "show", cli("repo", "add", repo.path, "--policy", "coding")["name"])
    policy["read"]["exclude"] = ["private"]
    (SCRATCH / "policy.json").write_text(json.dumps(policy))
    cli("policy", "set", "project", SCRATCH / "policy.json")
    cli("root", "add", SCRATCH, "--profile", "work")
    cli("role", "add", "held", "--permission", "content.read", "--repository", "project")
    client = Connection(lambda: server.origin, "Desktop", Path(os.environ["REPOMCP_HOME"], "bridges", "desktop.json"))
    try:
        client.sign_in()
    except Pending as pending:
        cli("approval", "approve", pending.approval_code, "--role", "held")
    client.sign_in()

    agent = server.agent("developer", name="Coder", ttl_s=None)
    space = agent.code(get_repository("project"), exec=True)
    assert space.edit("a.py", "one", "two").ok
    job = space.exec(cmd="echo made | tee made.txt").json
    assert space.finish(outcome="completed", summary_markdown="Made two.").ok and space.workspace_close().ok
    cli("session", "revoke", agent.session.pk)
    repo.name = "project"
    running = Go(*request("design", repo, "architecture", SCRATCH)).wait_until_waiting()
    do_the_job(reader := server.agent(name="Reader", ttl_s=None), opening_in(running.said), "A design.")
    assert running.end()[0] == 0
    facts = {"checkout": str(repo.path), "link": reader.token.removeprefix("rmcp_l_"), "job": job["job_id"]}
    return {**facts, "policy": cli("policy", "show", "project"), "audit": cli("audit", "list", "--limit", 1000)}


def main():
    from repomcp_site.install.database import prepare_database
    from tests.releases import stored
    from tests.releases.surface import surface
    from tests.support.checkouts import Repo
    from tests.support.servers import serving
    from tests.support.state import using_state

    (target := Path(__file__).with_name(version("repomcp"))).mkdir()
    (target / "surface.json").write_text(json.dumps(surface(), indent=0, sort_keys=True) + "\n")
    (state := SCRATCH / "state").mkdir(parents=True)
    keys = {"secret_key": "only for tests " * 4, "admin_path": "only-for-tests"}
    (state / "keys.json").write_text(json.dumps(keys))
    try:
        with using_state(state):
            prepare_database()
            with serving() as server:
                facts = use(server, Repo.create(SCRATCH / "project", stored.FILES))
        stored.keep(state, target / "state")
        (target / "facts.json").write_text(json.dumps(facts) + "\n")
    finally:
        shutil.rmtree(SCRATCH)


os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()
main()
