"""The real Claude Code follows the README, and then works in a draft from the project's folder."""

import json
import os
import pty
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from repomcp_site.install.runtime import Runtime
from sessions.models import Draft
from tests.support.claude import DONE, claude_environment, model_endpoint, tool_results, tool_use
from tests.support.client_documents import document_host, trusting_environment
from tests.support.programs import eventually
from tests.support.servers import cli, serving

pytestmark = pytest.mark.slow

CLONE = Path(__file__).parents[2]
AUTHORIZATION_URL = re.compile(r"http://[\w.:]+/oauth/authorize\?[!-~]+")
OPEN = "mcp__repomcp__workspace_open"
WRITE = "mcp__repomcp__write_file"
FINISH = "mcp__repomcp__finish"


@pytest.fixture(scope="module")
def server(module_state, tmp_path_factory):
    with serving(REPOMCP_APPROVAL_WAIT_S="0", **trusting_environment(tmp_path_factory.mktemp("trust"))) as running:
        yield running


def documented(page, pattern):
    return re.search(pattern, (CLONE / page).read_text(), re.MULTILINE)[0]


@contextmanager
def in_terminal(command, **options):
    """Runs a shell command on a terminal, which `claude mcp login` insists on. Yields it, and its output's lines."""
    terminal, follower = pty.openpty()
    streams = {"stdin": follower, "stdout": follower, "stderr": follower}
    # Closing the terminal first ends a command that is still waiting.
    with subprocess.Popen(command, shell=True, **streams, **options) as process, open(terminal) as output:
        os.close(follower)
        yield process, output


def connect(server, environment):
    """Runs the README's command in the home folder, acts as the browser and the owner, and returns the request."""
    command = documented("README.md", r"claude mcp add .*").replace(Runtime().mcp_url, server.url)
    assert eventually(lambda: command in server.output)
    with in_terminal(command, cwd=environment["HOME"], env=environment) as (process, output):
        url = next(match[0] for line in output if (match := AUTHORIZATION_URL.search(line)))
        code = server.http.get(url).headers["repomcp-approval-code"]
        [request] = cli("approval", "list")
        cli("approval", "approve", code)
        assert server.http.get(url, follow_redirects=True).status_code == 200
        assert process.wait(60) == 0
    return request


def next_step(body, repository):
    """Returns the model's next step. Claude Code gives it only the tools' names, so it loads them first."""
    results = tool_results(body)
    if not results:
        assert OPEN in json.dumps(body), "The first turn began without repomcp."
        return tool_use("ToolSearch", query=f"select:{OPEN},{WRITE},{FINISH}")
    opened = next((json.loads(result) for result in results if '"workspace_token"' in result), None)
    if opened is None:
        if len(results) > 1:
            cli("approval", "approve", json.loads(results[-1])["approval_code"], "--clear-all")
        return tool_use(OPEN, repository=repository, mode="draft", task="greet")
    token = opened["workspace_token"]
    steps = [
        tool_use(WRITE, workspace_token=token, path="hi.py", content="hi\n", request_id="1"),
        tool_use(FINISH, workspace_token=token, outcome="completed", summary_markdown="Added it."),
        DONE,
    ]
    # The search, the request and the opening came before these.
    return steps[len(results) - 3]


def test_claude_code_follows_the_readme_and_finishes_a_draft(server, project, tmp_path):
    repo = project()
    chat = documented("docs/clients.md", r"^MCP_.* claude -p .*")
    with model_endpoint(lambda body: next_step(body, repo.name)) as model:
        environment = claude_environment(tmp_path / "home", model)
        connect(server, environment)
        done = subprocess.run(
            chat, shell=True, cwd=repo.path, env=environment, input="", capture_output=True, text=True, timeout=120
        )
    assert done.stdout == "Done.\n", done
    [draft] = Draft.objects.ready()
    assert draft.session.client.startswith("Claude Code")
    assert "hi.py" in json.dumps(cli("draft", "diff", repo.name, "greet"))
    assert not (repo / "hi.py").exists()


def test_claude_code_signs_in_by_a_document_once_a_host_is_listed(server, state, tmp_path):
    with document_host() as host, model_endpoint(lambda body: DONE) as model:
        # Its own document is on claude.ai, which no test may fetch.
        environment = {**claude_environment(tmp_path / "home", model), "MCP_OAUTH_CLIENT_METADATA_URL": host.client_id}
        cli("client-host", "add", host.entry)
        try:
            assert connect(server, environment)["verified_host"] == host.entry
        finally:
            cli("client-host", "remove", host.entry)
