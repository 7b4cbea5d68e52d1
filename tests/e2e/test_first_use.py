"""From `make run` to real clients working on a real project, with the owner in a real browser."""

import asyncio
import json
import os
import queue
import re
import shlex
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.shared.auth import OAuthClientMetadata

from tests.support.agents import Space
from tests.support.browser import approve_in_browser
from tests.support.checkouts import real_project
from tests.support.codex import AppServer, codex_environment, running
from tests.support.oauth import OAuthClient
from tests.support.programs import eventually, require
from tests.support.sdk import ERAS, MemoryStorage, connected, in_background
from tests.support.servers import FREE_PORTS, cli, serving
from tests.support.stand_ins import http_stand_in

pytestmark = pytest.mark.slow

CLONE = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def django(tmp_path_factory):
    return real_project(tmp_path_factory.mktemp("real") / "web framework")


@pytest.fixture(scope="module")
def server(module_state, django):
    make = [require("make"), "-o", ".venv/.installed", "run", f"BIN={Path(sys.executable).parent}"]
    with serving(command=[*make, f"REPO={django.path}", f"ARGS={shlex.join(FREE_PORTS)}"], cwd=CLONE) as started:
        yield started
        os.kill(started.runtime.pid, signal.SIGINT)
        assert started.process.wait(30) == 0


def sign_in_through_browser(page, url, role=None):
    """Returns the client's tab, once it has left the waiting page."""
    tab = page.context.new_page()
    tab.goto(url)
    approve_in_browser(page, tab.locator("#code").inner_text(), role)
    tab.wait_for_url(re.compile(r"/callback[^=]*\?"))
    return tab


def test_codex_signs_in_searches_and_reads(server, page, tmp_path):
    environment = codex_environment(tmp_path / "home")
    printed = eventually(lambda: re.search(r"codex mcp add .*", server.output))[0]
    with running([require("codex"), *shlex.split(printed)[1:]], environment) as adding:
        url = next(found[0] for line in adding.stdout if (found := re.search(r"http://\S+/oauth/authorize\S+", line)))
        sign_in_through_browser(page, url)
        assert adding.wait(60) == 0
    with running([require("codex"), "app-server"], environment) as process:
        codex = AppServer(process)
        space = Space(codex, codex.call("workspace_open", repository="web-framework").json)
        assert space.opened["overview"]["files"] > 3000
        found = space.grep(pattern=r"^def slugify\(.*unicode")
        assert found.files == ["django/utils/text.py"]
        line = int(found.lines[1].partition(":")[0])
        assert "def slugify(" in space.read_file(path=found.files[0], start_line=line, max_lines=1).lines[1]
    assert cli("audit", "list", "--tool", "read_file")[-1]["paths"] == found.files


@pytest.mark.parametrize("era", ERAS)
def test_the_sdks_client_signs_in_searches_and_reads(server, page, era):
    urls, answers = queue.Queue(), queue.Queue()

    async def open_browser(url):
        urls.put(url)

    async def await_callback():
        return AuthorizationCodeResult(**await asyncio.to_thread(answers.get, timeout=60))

    async def work():
        metadata = OAuthClientMetadata(client_name="SDK", redirect_uris=[f"{callback.url}/callback"])
        auth = OAuthClientProvider(server.url, metadata, MemoryStorage(), open_browser, await_callback)
        async with connected(server.url, era, auth=auth) as client:
            assert "grep" in [tool.name for tool in (await client.list_tools()).tools]
            opened = await client.call_tool("workspace_open", {"repository": "web-framework"})
            token = {"workspace_token": json.loads(opened.content[0].text)["workspace_token"]}
            found = await client.call_tool("grep", {**token, "pattern": "^VERSION = "})
            read = await client.call_tool("read_file", {**token, "path": "django/__init__.py"})
            return client.protocol_version, found, read

    with http_stand_in(lambda request: (200, "Signed in")) as callback:
        working = in_background(work())
        tab = sign_in_through_browser(page, urls.get(timeout=60))
        answers.put(dict(parse_qsl(urlsplit(tab.url).query)))
        version, found, read = working.result()
    assert (version == "2026-07-28") == (era != "legacy")
    assert "VERSION = " in found.content[0].text and "VERSION = " in read.content[0].text
    assert read.structured_content is None


def test_two_sessions_work_in_two_repositories_at_once(server, project):
    repos = [project({"a.py": f"project {number}\n"}) for number in range(2)]
    spaces = [server.agent(token=OAuthClient(server.origin).sign_in()).open(repo.name) for repo in repos]
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda number: spaces[number % 2].read_file(path="a.py").lines[1], range(40)))
    assert rows == ["1\tproject 0", "1\tproject 1"] * 20
    for mine, theirs in (spaces, spaces[::-1]):
        assert mine.read_file(path="a.py", workspace_token=theirs.token).code == "WORKSPACE_INVALID"


def test_ask_approve_edit_review_and_undo(server, page, django):
    before = django.snapshot()
    coder, reviewer = (server.agent(token=OAuthClient(server.origin).sign_in()) for _ in range(2))
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(coder.open, "web-framework", mode="code", task="tidy", reason="Mark three files")
        approve_in_browser(page, eventually(lambda: cli("approval", "list"))[0]["code"])
        space = asking.result()
    paths = ["django/shortcuts.py", "django/utils/html.py", "django/utils/text.py"]
    edit = {"op": "edit", "old_text": "\ndef ", "new_text": "\n# Reviewed.\ndef ", "replace_all": True}
    assert space.apply_changes(
        changes=[{**edit, "path": path, "expected_sha256": space.hash_of(path)} for path in paths]
    ).ok
    assert django.git("diff", "--name-only").split() == paths
    cli("task", "phase", "web-framework", "tidy", "review")
    assert space.git_status().code == "WORKSPACE_INVALID"
    review = reviewer.open("web-framework", mode="review")
    assert [line.split()[0] for line in review.git_diff().lines[1:4]] == paths
    assert review.finish(outcome="no-ship", summary_markdown="The comments say nothing.").ok
    assert cli("task", "report", "web-framework", "tidy")[0]["outcome"] == "no-ship"
    cli("task", "undo", "web-framework", "tidy")
    assert django.snapshot() == before
