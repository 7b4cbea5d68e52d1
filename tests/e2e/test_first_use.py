"""From `make run` to real clients working on a real project, with the owner in a real browser."""

import asyncio
import itertools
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
from tests.support.codex import AppServer, authorization_url_in, codex_environment, running
from tests.support.oauth import OAuthClient
from tests.support.programs import eventually, require
from tests.support.sdk import ERAS, MemoryStorage, connected, in_background
from tests.support.servers import FREE_PORTS, cli, serving
from tests.support.stand_ins import http_stand_in

pytestmark = pytest.mark.slow

CLONE = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def django(tmp_path_factory):
    """A checkout of Django's source, at a path with a space in it."""
    return real_project(tmp_path_factory.mktemp("real") / "web framework")


@pytest.fixture(scope="module")
def server(module_state, django):
    """A server started by `make run`, which must exit cleanly on Ctrl-C."""
    # -o stops make from installing again.
    make = [require("make"), "-o", ".venv/.installed", "run", f"BIN={Path(sys.executable).parent}"]
    with serving(command=[*make, f"REPO={django.path}", f"ARGS={shlex.join(FREE_PORTS)}"], cwd=CLONE) as started:
        yield started
        os.kill(started.runtime.pid, signal.SIGINT)
        assert started.process.wait(30) == 0


def sign_in_through_browser(page, url, role=None):
    """Opens the authorization URL in a tab, approves it in the admin, and returns the tab once it is redirected."""
    tab = page.context.new_page()
    tab.goto(url)
    approve_in_browser(page, tab.locator("#code").inner_text(), role)
    tab.wait_for_url(re.compile(r"/callback[^=]*\?"))
    return tab


def signed_in_agent(server):
    return server.agent(token=OAuthClient(server.origin).sign_in())


def test_codex_signs_in_searches_and_reads(server, page, tmp_path):
    environment = codex_environment(tmp_path / "home")
    printed_command = eventually(lambda: re.search(r"codex mcp add .*", server.output))[0]
    _, *arguments = shlex.split(printed_command)
    with running([require("codex"), *arguments], environment) as mcp_add:
        sign_in_through_browser(page, authorization_url_in(mcp_add.stdout))
        assert mcp_add.wait(60) == 0
    with running([require("codex"), "app-server"], environment) as process:
        codex = AppServer(process)
        space = Space(codex, codex.call("workspace_open", repository="web-framework").json)
        assert space.opened["overview"]["files"] > 3000
        matches = space.grep(pattern=r"^def slugify\(.*unicode")
        assert matches.files == ["django/utils/text.py"]
        line_number, _, _ = matches.lines[1].partition(":")
        assert (
            "def slugify(" in space.read_file(path=matches.files[0], start_line=int(line_number), max_lines=1).lines[1]
        )
    assert cli("audit", "list", "--tool", "read_file")[-1]["paths"] == matches.files


@pytest.mark.parametrize("era", ERAS)
def test_the_sdks_client_signs_in_searches_and_reads(server, page, era):
    urls = queue.Queue()
    callbacks = queue.Queue()

    async def open_browser(url):
        urls.put(url)

    async def await_callback():
        return AuthorizationCodeResult(**await asyncio.to_thread(callbacks.get, timeout=60))

    async def search_and_read():
        metadata = OAuthClientMetadata(client_name="SDK", redirect_uris=[f"{callback.url}/callback"])
        auth = OAuthClientProvider(server.url, metadata, MemoryStorage(), open_browser, await_callback)
        async with connected(server.url, era, auth=auth) as client:
            assert "grep" in [tool.name for tool in (await client.list_tools()).tools]
            opened = await client.call_tool("workspace_open", {"repository": "web-framework"})
            token = {"workspace_token": json.loads(opened.content[0].text)["workspace_token"]}
            matches = await client.call_tool("grep", {**token, "pattern": "^VERSION = "})
            read = await client.call_tool("read_file", {**token, "path": "django/__init__.py"})
            return client.protocol_version, matches, read

    with http_stand_in(lambda request: (200, "Signed in")) as callback:
        future = in_background(search_and_read())
        tab = sign_in_through_browser(page, urls.get(timeout=60))
        callbacks.put(dict(parse_qsl(urlsplit(tab.url).query)))
        version, matches, read = future.result()
    assert (version == "2026-07-28") == (era != "legacy")
    assert "VERSION = " in matches.content[0].text
    assert "VERSION = " in read.content[0].text
    assert read.structured_content is None


def test_two_sessions_work_in_two_repositories_at_once(server, project):
    repos = [project({"a.py": f"project {number}\n"}) for number in range(2)]
    spaces = [signed_in_agent(server).open(repo.name) for repo in repos]
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda number: spaces[number % 2].read_file(path="a.py").lines[1], range(40)))
    assert rows == ["1\tproject 0", "1\tproject 1"] * 20
    for space, other_space in itertools.permutations(spaces):
        assert space.read_file(path="a.py", workspace_token=other_space.token).code == "WORKSPACE_INVALID"


def test_ask_approve_edit_review_and_undo(server, page, django):
    before = django.snapshot()
    coder = signed_in_agent(server)
    reviewer = signed_in_agent(server)
    with ThreadPoolExecutor(1) as pool:
        opening = pool.submit(coder.open, "web-framework", mode="code", task="tidy", reason="Mark three files")
        requests = eventually(lambda: cli("approval", "list"))
        approve_in_browser(page, requests[0]["code"])
        space = opening.result()

    paths = ["django/shortcuts.py", "django/utils/html.py", "django/utils/text.py"]
    edit = {"op": "edit", "old_text": "\ndef ", "new_text": "\n# Reviewed.\ndef ", "replace_all": True}
    changes = [{**edit, "path": path, "expected_sha256": space.hash_of(path)} for path in paths]
    assert space.apply_changes(changes=changes).ok
    assert django.git("diff", "--name-only").split() == paths

    cli("task", "phase", "web-framework", "tidy", "review")
    assert space.git_status().code == "WORKSPACE_INVALID"
    review = reviewer.open("web-framework", mode="review")
    assert [line.split()[0] for line in review.git_diff().lines[1:4]] == paths
    assert review.finish(outcome="no-ship", summary_markdown="The comments say nothing.").ok
    assert cli("task", "report", "web-framework", "tidy")[0]["outcome"] == "no-ship"

    cli("task", "undo", "web-framework", "tidy")
    assert django.snapshot() == before
