"""A whole coding job in a draft: the real Codex with a scripted model, and the owner in a real browser."""

import json
import re
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import asgiref
import pytest
from playwright.sync_api import expect

from tests.support.checkouts import real_project, registered
from tests.support.codex import (
    DONE,
    authorization_url_in,
    codex_environment,
    model_endpoint,
    running,
    scripted_provider,
    tool_call,
)
from tests.support.drafts import owner_state
from tests.support.programs import require

pytestmark = pytest.mark.slow

TEXT = "django/utils/text.py"
STRIP = '.strip("-_")'
TEST = """\
import unittest

from django.utils.text import slugify


class SlugifyTests(unittest.TestCase):
    def test_ends_are_stripped(self):
        self.assertEqual(slugify("-Hello, world-"), "hello-world")
"""
COMMENT = "Underscores at the ends must go too."


@pytest.fixture
def repo(tmp_path, state):
    """Django's source with a bug in slugify, a virtual environment, and an unstaged edit of the owner's."""
    repo = real_project(tmp_path / "framework")
    repo.commit({TEXT: (repo / TEXT).read_text().replace(STRIP, ""), ".gitignore": ".venv\n__pycache__\n"})
    repo.git("config", "user.name", "Owner")
    repo.git("config", "user.email", "owner@example.invalid")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", repo / ".venv"], check=True)
    shutil.copytree(Path(asgiref.__file__).parent, next((repo / ".venv/lib").glob("*/site-packages")) / "asgiref")
    repo.write({TEXT: "# The owner's own note.\n" + (repo / TEXT).read_text()})
    return registered(repo, "read-only")


class Chat:
    """The steps that the scripted model takes. Each method yields tool calls, and is sent their results."""

    def __init__(self):
        self.token = ""

    def call(self, tool, **arguments):
        return (yield tool_call(tool, "repomcp", workspace_token=self.token, **arguments))

    def open(self):
        arguments = {"repository": "framework", "mode": "draft", "task": "slugify", "exec": True}
        opened = json.loads((yield tool_call("workspace_open", "repomcp", **arguments)))
        self.token = opened["workspace_token"]
        return opened

    def edit(self, old, new):
        read = yield from self.call("read_file", path=TEXT, max_lines=1)
        edit = {"path": TEXT, "old_text": old, "new_text": new, "expected_sha256": re.search(r"sha256 (\w+)", read)[1]}
        yield from self.call("edit_file", request_id=uuid.uuid4().hex, **edit)

    def run_tests(self):
        command = "python -m unittest test_slugify"
        return json.loads((yield from self.call("exec", cmd=command, wait_s=25, request_id=uuid.uuid4().hex)))

    def fix_the_bug(self):
        yield from self.open()
        assert TEXT in (yield from self.call("grep", pattern=r"^def slugify\("))
        yield from self.call("write_file", path="test_slugify.py", content=TEST, request_id=uuid.uuid4().hex)
        assert "AssertionError: '-hello-world-'" in (yield from self.run_tests())["output"]
        yield from self.edit('"-", value)\n', '"-", value).strip("-")\n')
        assert (yield from self.run_tests())["exit_code"] == 0
        report = {"summary_markdown": "`slugify` left dashes at the ends.", "commit_message": "Strip a slug's ends"}
        yield from self.call("finish", outcome="completed", **report)

    def answer_the_comment(self):
        [comment] = (yield from self.open())["owner_comments"]
        assert (comment["path"], comment["text"]) == (TEXT, COMMENT)
        yield from self.edit('value).strip("-")', f"value){STRIP}")
        assert (yield from self.run_tests())["exit_code"] == 0
        yield from self.call("finish", outcome="completed", summary_markdown="It strips dashes and underscores.")


def run_codex(environment, steps):
    """Runs one chat, in which the model takes these steps. A failed assertion in them fails the test."""
    endings = []

    def answer(body):
        outputs = [item["output"] for item in body["input"] if item["type"] == "function_call_output"]
        try:
            return steps.send(outputs[-1][-1]["text"] if outputs else None)
        except Exception as ending:
            endings.append(ending)
            return DONE

    with model_endpoint(answer) as model:
        profile = ['model = "scripted"', 'model_provider = "scripted"', *scripted_provider(model)]
        profile.append('mcp_servers.repomcp.default_tools_approval_mode = "approve"')
        profile.append("mcp_servers.repomcp.required = true")
        command = [require("codex"), "exec", "--skip-git-repo-check", *(f"--config={line}" for line in profile), "Go."]
        with running(command, environment) as codex:
            output, _ = codex.communicate(timeout=120)
    assert endings, output
    if not isinstance(endings[0], StopIteration):
        raise endings[0]


def sign_in(server, page, environment):
    with running([require("codex"), "mcp", "add", "repomcp", "--url", server.url], environment) as codex:
        tab = page.context.new_page()
        tab.goto(authorization_url_in(codex.stdout))
        page.goto(page.home)
        code = tab.locator("#code").inner_text()
        press(page.locator("#home-waiting li", has_text=code), "Allow drafts")
        assert codex.wait(60) == 0


def press(page, name):
    page.get_by_role("button", name=name).filter(visible=True).first.click()


def test_codex_fixes_a_bug_answers_a_comment_and_the_owner_commits(server, page, repo, tmp_path):
    before = owner_state(repo)
    environment = codex_environment(tmp_path / "home")
    sign_in(server, page, environment)
    page.mouse.move(0, 0)
    run_codex(environment, Chat().fix_the_bug())

    # Home shows the ready draft without a reload.
    link = page.locator("#home-drafts li", has_text="slugify").get_by_role("link", name="Review")
    expect(link).to_be_visible()
    page.screenshot(path=tmp_path / "1-home.png")
    link.click()
    page.locator(f'.file[data-path="{TEXT}"] .line.added code').click()
    page.keyboard.type(COMMENT)
    page.keyboard.press("Control+Enter")
    expect(page.locator(".file .note")).to_contain_text(COMMENT)
    page.screenshot(path=tmp_path / "2-comment.png")
    press(page, "Send comments")
    page.get_by_role("button", name="Send", exact=True).click()
    expect(page.locator(".file .note")).to_contain_text("sent")

    # A new chat takes up the draft.
    run_codex(environment, Chat().answer_the_comment())
    assert owner_state(repo) == before
    page.get_by_role("link", name="Show what changed").click()
    expect(page.locator(".line.added")).to_contain_text(STRIP)
    page.screenshot(path=tmp_path / "3-land.png")
    press(page, "Commit on main")
    expect(page.locator(".landed")).to_contain_text("Committed 2 files on main")
    page.screenshot(path=tmp_path / "4-landed.png")

    assert repo.git("log", "-1", "--format=%an: %s") == "Owner: Strip a slug's ends"
    assert "codex" in repo.git("log", "-1", "--format=%(trailers)").lower()
    assert repo.git("show", "--format=", "--numstat").split() == ["1", "1", TEXT, "8", "0", "test_slugify.py"]
    assert f"value){STRIP}" in repo.git("show", f"HEAD:{TEXT}")
    assert repo.git("diff", "--numstat").split() == ["1", "0", TEXT]
    assert repo.git("diff", "--cached") == ""
