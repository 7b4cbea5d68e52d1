"""The review page of a draft that changes 300 files, against that of one that changes a single file."""

from functools import partial
from itertools import count
from pathlib import Path

from sessions.models import Draft
from tests.benchmarks.measuring import LeanAgent, await_index
from tests.support.browser import chromium, owner_page
from tests.support.checkouts import real_project
from tests.support.servers import cli, serving

ROUNDS = 9


def measure(report, folder, options):
    name = cli("repo", "add", real_project(folder / "django").path, "--policy", "coding")["name"]
    with serving() as server:
        await_index(name)
        agent = LeanAgent(server.url)
        cli("draft", "allow", agent.session.pk, name)
        drafts = [changed_draft(agent, name, files) for files in (300, 1)]
        with chromium() as browser, owner_page(browser) as page:
            urls = [f"{page.home}drafts/{draft.pk}/" for draft in drafts]
            fetches = [
                partial(_fetch_new_version, page, url, Path(draft.root), count())
                for url, draft in zip(urls, drafts, strict=True)
            ]
            report.ratio("the page of 300 files after an edit, times that of one", *fetches, ROUNDS, at_most=4)
            loads = [partial(_open, page, url) for url in urls]
            report.ratio("the same in Chromium, until the first diff shows", *loads, ROUNDS, at_most=3)


def changed_draft(agent, repository, files):
    """Returns a draft in which every 40th line of this many Python files has changed."""
    agent.open(repository, mode="draft", task=f"change-{files}")
    draft = Draft.objects.get(task__name=f"change-{files}")
    sources = [path for path in sorted(Path(draft.root).rglob("*.py")) if path.stat().st_size > 3000]
    for path in sources[:files]:
        lines = path.read_text().split("\n")
        lines[::40] = [f"{line}  # changed" for line in lines[::40]]
        path.write_text("\n".join(lines))
    return draft


def _fetch_new_version(page, url, root, numbers):
    """Edits the draft first, so that nothing about its tree is cached."""
    with (root / "django/apps/config.py").open("a") as file:
        file.write(f"# {next(numbers)}\n")
    assert page.request.get(url).ok


def _open(page, url):
    page.goto(url)
    page.locator(".line.added").first.wait_for()
