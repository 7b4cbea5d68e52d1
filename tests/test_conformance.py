"""The MCP conformance suite. docs/architecture.md says why its other scenarios don't apply."""

import json
import re
import subprocess

import pytest

from tests.support.codex import codex_environment, running
from tests.support.oauth import OAuthClient
from tests.support.programs import free_port, require
from tests.support.servers import cli

pytestmark = pytest.mark.slow

BOTH_ERAS = "tools-list resources-list prompts-list dns-rebinding-protection"
SCENARIOS = {
    "2025-11-25": f"{BOTH_ERAS} server-initialize ping",
    "2026-07-28": f"{BOTH_ERAS} server-stateless http-header-validation caching sep-2164-resource-not-found",
}
# The first three call tools that only the suite's own server has. The last is advice that we decline.
EXCUSED = re.compile("undeclared-capability|missing-capability|list-changed-on-subscription|metadata-cimd")


def assert_passed(folder):
    checks = [check for path in folder.rglob("checks.json") for check in json.loads(path.read_text())]
    faults = [each for each in checks if each["status"] in ("FAILURE", "WARNING") and not EXCUSED.search(each["id"])]
    assert faults == [] and any(each["status"] == "SUCCESS" for each in checks)


@pytest.mark.parametrize(
    ("era", "scenario"), [(era, each) for era, names in SCENARIOS.items() for each in names.split()]
)
def test_the_server(server, state, tmp_path, era, scenario):
    url = cli("session", "link", "--role", "developer")["url"]
    command = [require("conformance"), "server", "--url", url, "--scenario", scenario, "--spec-version", era]
    subprocess.run([*command, "-o", tmp_path], env=codex_environment(tmp_path), capture_output=True, timeout=120)
    assert_passed(tmp_path)


def test_the_authorization_server(server, state, tmp_path):
    port = free_port()
    browser = OAuthClient(server.origin, f"http://127.0.0.1:{port}/callback")
    command = [require("conformance"), "authorization", "--url", server.origin, "--client-id", browser.client_id]
    command += ["--port", str(port), "--resource", server.url, "-o", tmp_path]
    with running(command, codex_environment(tmp_path)) as suite:
        url = next(found[0] for line in suite.stdout if (found := re.search(r"http\S+/oauth/authorize\?\S+", line)))
        cli("approval", "approve", re.search(r'id="code">([\w-]+)<', browser.http.get(url).text)[1])
        browser.http.get(url, follow_redirects=True)
        suite.communicate(timeout=120)
    assert len(list(tmp_path.rglob("checks.json"))) == 2
    assert_passed(tmp_path)
