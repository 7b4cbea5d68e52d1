"""A server with something on every page. `text` goes wherever a client or a repository chooses the words."""

from types import SimpleNamespace

from django.utils import timezone

from policies.audit import CLI
from policies.roles import get_role
from repos.checkout import registry
from sessions.access import lifecycle
from sessions.models import Approval, Job, Report, Task
from sessions.runs.outcomes import collect_report
from sessions.runs.planning import find_or_create_run, plan
from tests.support.agents import Agent
from tests.support.checkouts import FORGE_TOKEN, Repo
from tests.support.go import do_the_job
from tests.support.oauth import OAuthClient
from tests.support.servers import cli

LISTS = "approvals repositories discovery tasks jobs runs reports graph sessions roles workspaces grants audit what-left roles/new"
PRICES = 'def total(items):\n    """The price of a cart, in cents."""\n    return sum(item.price for item in items)\n'
REPORT = "## Cart totals\n\nThe total ignored **quantity**. It now multiplies by it.\n\n- Added a test\n- Left rounding alone\n"


def set_scene(server, folder, name="shop", text=""):
    files = {
        "src/prices.py": PRICES,
        f"src/cart{text}.py": f"{text}\n",
        "deploy.py": f"TOKEN = '{FORGE_TOKEN}'\n",
        ".env": "",
        "README.md": "",
    }
    repo = Repo.create(folder / name, files)
    Repo.create(folder / f"{name}-docs", {"index.md": ""})
    cli("root", "add", folder)
    cli("repo", "add", repo.path, "--policy", "coding")
    record = registry.get_repository(name)
    coder, reviewer = server.agent("developer", name=f"Codex{text}"), Agent("code-reader", name=f"Claude Code{text}")
    lifecycle.set_role(
        session=Agent("metadata", name=f"Dashboard{text}").session, role=get_role("forge-status"), actor=CLI
    )
    space = coder.code(record, "fix-totals", exec=True)
    space.grep(pattern=".")
    space.read_file(path=".env")
    space.edit("src/prices.py", "item.price for", f"item.price * item.quantity{text} for")
    space.exec(cmd=f"echo '4 passed{text}'", wait_s=45)
    space.finish(
        outcome="completed", summary_markdown=REPORT + text + "\n\n![x](https://other.example/x.png)" * bool(text)
    )
    job = space.exec(cmd=f"echo 'Listening{text}'; sleep 600", background=True).json["job_id"]
    reviewer.open(name).read_file(path="README.md")
    asked = {"repository": name, "kind": "architecture", "prompt": f"How should we add coupons?{text}"}
    plan(run := find_or_create_run(f"{name}-coupons{text}", asked, resuming=False))
    run.update(phase="waiting", sent_at=timezone.now())
    do_the_job(reviewer, run.opening, f"Add a `Coupon` beside the prices.{text}")
    collect_report(run)
    run.update(phase="done")
    sign_in = OAuthClient(server.origin, client_name=f"Cursor{text}").ask()
    asking = Agent("developer", name=f"VS Code{text}").call(
        "workspace_open", repository=name, mode="code", exec=True, reason=f"Round each total to whole cents.{text}"
    )
    requests = {each.code: each.pk for each in Approval.objects.all()}
    details = [f"approvals/{requests[code]}" for code in (sign_in, asking.json["approval_code"])]
    details += [
        f"repositories/{record.pk}",
        f"repositories/{record.pk}/policy",
        f"tasks/{Task.objects.first().pk}",
        f"jobs/{Job.objects.first().pk}",
    ]
    details += [
        f"reports/{Report.objects.last().pk}",
        f"runs/{run.pk}",
        f"sessions/{coder.session.pk}",
        f"roles/{get_role('developer').pk}",
    ]
    return SimpleNamespace(
        repo=repo, record=record, space=space, job=job, pages=["", *(f"{each}/" for each in (*LISTS.split(), *details))]
    )
