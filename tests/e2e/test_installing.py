"""Real pip and npm install into a draft through the proxy, and the owner answers and browses in Chromium."""

import io
import json
import subprocess
import sys
import tarfile
import zipfile

import pytest
from playwright.sync_api import expect

from tests.support.drafts import allowed_agent
from tests.support.hosts import web_server
from tests.support.programs import eventually, require
from tests.support.servers import require_sandbox, serving_with

pytestmark = pytest.mark.slow

WHEEL = "greeting-1.0-py3-none-any.whl"
FILES = {
    ".gitignore": ".venv\nnode_modules\n",
    "package.json": json.dumps({"name": "app", "scripts": {"test": "node -e \"console.log(require('greeting'))\""}}),
    "test_app.py": "import unittest, greeting\nclass T(unittest.TestCase):\n def test(self): assert greeting.TEXT\n",
    "index.html": "<link rel=icon href=data:,><h1>Served by the draft</h1>",
}


@pytest.fixture(scope="module")
def server(module_state):
    require_sandbox()
    with serving_with("embedded", REPOMCP_HOST_WAIT_S="200") as running:
        yield running


def python_index():
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greeting.py", "TEXT = 'hello'\n")
        archive.writestr("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        archive.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("greeting-1.0.dist-info/RECORD", "")
    link = f'<!doctype html><a href="/{WHEEL}">{WHEEL}</a>'.encode()
    return {"/simple/greeting/": ("text/html", link), f"/{WHEEL}": ("application/zip", wheel.getvalue())}


def npm_registry(url):
    manifest = {"name": "greeting", "version": "1.0.0"}
    tarball = io.BytesIO()
    with tarfile.open(fileobj=tarball, mode="w:gz") as archive:
        for name, text in (("package.json", json.dumps(manifest)), ("index.js", "module.exports = 'hello from npm'")):
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    versions = {"1.0.0": {**manifest, "dist": {"tarball": f"{url}/greeting.tgz"}}}
    document = json.dumps({"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": versions}).encode()
    return {"/greeting": ("application/json", document), "/greeting.tgz": ("application/gzip", tarball.getvalue())}


def answer(page, space, command, host, button):
    """Runs a command that reaches a new host, presses a button on Home, and returns the job's result."""
    job_id = space.exec(cmd=command, wait_s=0).json["job_id"]
    request = page.locator("#home-waiting li", has_text=f"reach {host}")
    expect(request).to_contain_text(command, timeout=90_000)
    assert space.exec_poll(job_id=job_id, wait_s=0).json["blocked_hosts"] == [host]
    with page.expect_event("load"):
        request.get_by_role("button", name=button).click()
    # The page holds back an update that would put a button under the pointer. It misses a move made while it loads.
    page.mouse.move(0, 0)
    eventually(lambda: space.exec_poll(job_id=job_id).json["state"] == "exited", 120)
    return space.exec_poll(job_id=job_id).json


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and not path.is_symlink()}


def test_pip_and_npm_install_into_a_draft_once_the_owner_allows_the_host(server, project, page):
    require("npm")
    require("curl")
    repo = project(FILES, "coding")
    subprocess.run([sys.executable, "-m", "venv", repo / ".venv"], check=True)
    repo.write({"node_modules/own/index.js": "module.exports = 1\n"})
    before = contents(repo / ".venv") | contents(repo / "node_modules")
    space = allowed_agent(repo, "--exec", agent=server.agent("developer")).open(repo.name, mode="draft", task="fix")
    with web_server(python_index()) as index, web_server() as registry, web_server() as other:
        registry.pages = npm_registry(registry.url)
        pip = f"PIP_CONFIG_FILE=/dev/null pip install --timeout 100 -i {index.url}/simple greeting"
        installed = answer(page, space, pip, index.host, "Allow for this workspace")
        assert (installed["exit_code"], installed["blocked_hosts"]) == (0, []), installed
        npm = f"npm install --no-audit --no-update-notifier --registry {registry.url} greeting"
        installed = answer(page, space, npm, registry.host, "Remember for this repository")
        assert installed["exit_code"] == 0, installed
        blocked = answer(page, space, f"curl -sf {other.url}", other.host, "Deny")
        assert (blocked["exit_code"], blocked["blocked_hosts"], other.seen) == (22, [other.host], [])
    tested = space.exec(cmd="python -m unittest && npm test", wait_s=45).json
    assert tested["exit_code"] == 0, tested
    assert "hello from npm" in tested["output"]
    assert contents(repo / ".venv") | contents(repo / "node_modules") == before

    page.goto(f"{page.home}what-left/")
    expect(page.locator("#hosts tbody code")).to_have_text([registry.host, index.host])
    page.goto(page.home)
    page.get_by_role("link", name="fix", exact=True).first.click()
    page.get_by_role("link", name="Review the draft").click()
    expect(page.get_by_role("heading", name="Dependencies changed")).to_be_visible()


def test_the_owner_opens_a_dev_server_that_gets_nothing_of_the_admins(server, project, page):
    require("curl")
    repo = project(FILES, "coding")
    space = allowed_agent(repo, "--exec", agent=server.agent("developer")).open(repo.name, mode="draft", task="serve")
    handler = "type('H', (s.SimpleHTTPRequestHandler,), {'log_request': lambda self, *a: print(self.headers)})"
    serve = f"import http.server as s; s.ThreadingHTTPServer(('127.0.0.1', 3000), {handler}).serve_forever()"
    job_id = space.exec(cmd=f'python3 -c "{serve}"', background=True).json["job_id"]
    page.goto(page.home)
    page.locator(f"a[href*='{job_id}']").first.click()
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open port 3000").click()
    served = opened.value
    expect(served.get_by_role("heading")).to_have_text("Served by the draft")
    assert "Served by the draft" in space.exec(cmd="curl -s localhost:3000", wait_s=45).json["output"]

    secret_path = page.home.removeprefix(server.admin_origin)
    origin = served.evaluate("location.origin")
    assert served.evaluate("[document.referrer, document.cookie, window.opener]") == ["", "", None]
    assert page.context.cookies(page.home)
    assert page.context.cookies(origin + secret_path) == []
    assert page.request.get(page.home, headers={"Origin": origin}).status == 403
    headers = eventually(lambda: space.exec_poll(job_id=job_id, wait_s=0).json["output"])
    assert ".localhost" in headers
    assert secret_path not in headers
    assert "cookie" not in headers.lower()
    space.exec_cancel(job_id=job_id)
