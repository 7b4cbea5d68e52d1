"""Walks the catalog and the URLs themselves, so that a new tool or page is covered without being listed here."""

import itertools
import json
import os
import re

import pytest
from django.conf import settings
from django.test import Client
from django.urls import get_resolver

from mcpapi.catalog import TOOLS
from policies.rules import Rules
from policies.rules.permissions import BUILT_IN_ROLES
from repomcp_site.admin.site import site
from repomcp_site.web import agent_urls
from repos.models import Repository
from sessions.models import Cursor, Job
from tests.support.agents import Agent, sha
from tests.support.checkouts import Repo
from tests.support.events import next_of, socket_for
from tests.support.programs import eventually
from tests.support.scene import set_scene
from tests.support.servers import cli, require_sandbox, serving

MARKER = "LEAKED"
HIDDEN = [
    ".env",
    "keys/a.pem",
    "private/a.py",
    "ignored.log",
    "link",
    "folder/file",
    "hard",
    "removed.key",
    "masked.py",
    "a.py",
]
POLICY = {
    "read": {"include": ["**"], "exclude": ["private"]},
    "dotfiles": ["**"],
    "checks": [{"id": "all", "command": "grep -R . ."}],
}


@pytest.fixture
def no_worker(monkeypatch):
    monkeypatch.setattr("repos.system.task_queue._send", lambda *_: None)


@pytest.fixture
def served(state):
    with serving("--public-url", "https://mcp.example.com") as server:
        yield server


@pytest.fixture
def seeded(project, tmp_path):
    code = f"def {MARKER}(): return 'value'\n"
    Repo(tmp_path).write({"outside/file": code, f"outside/{MARKER}": code})
    files = dict.fromkeys([".env", "keys/a.pem", f"{MARKER}.pem", "private/a.py", "removed.key"], code)
    repo = project(
        {
            **files,
            ".gitignore": "*.log\n",
            "a.py": "value = 1\n" * 300,
            "masked.py": f"value = 'https://u:{MARKER}@h'\n",
        },
        POLICY,
    )
    repo.commit({"removed.key": None, ".env": code * 2}, f"{MARKER}, in a commit of hidden files")
    repo.commit({"masked.py": f"value = 'https://u:{MARKER}2@h'\n"}, f"Use https://u:{MARKER}@h")
    repo.write({"ignored.log": code, f"{MARKER}.log": code, "private/a.py": code * 2})
    (repo / "link").symlink_to(tmp_path / "outside/file")
    (repo / "folder").symlink_to(tmp_path / "outside")
    os.link(tmp_path / "outside/file", repo / "hard")
    return repo


def calls_of(tool, repo):
    """Arguments for a tool, made from its schema: each path, with each operation, with and without refs."""
    properties = tool.schema["properties"]
    aimed = {"id", "path", "paths", "changes", "glob"} & set(properties)
    for path, operation, refs in itertools.product(
        HIDDEN if aimed else ["a.py"], properties.get("operation", {}).get("enum", [None]), (False, True)
    ):
        digest = sha((repo / path).read_bytes() if (repo / path).exists() else "")
        values = {
            "path": path,
            "paths": [path],
            "glob": path,
            "operation": operation,
            "repository": repo.name,
            "symbol": "value",
            "id": f"{repo.name}:{path}",
            "wait_s": 0,
        }
        values |= {
            "pattern": "." if "literal" in properties else "**",
            "prompt": "return value",
            "query": "value" if tool.name == "search" else "",
            "old_text": "value = 'https://u:L",
            "new_text": "x",
        }
        values |= {
            "expected_sha256": digest,
            "changes": [{"op": "move", "path": path, "to": "moved.txt", "expected_sha256": digest}],
        }
        values |= {"outcome": "completed", "request_id": os.urandom(4).hex(), "cmd": "cat .env private/* link"}
        values |= {"ref": "HEAD~2", "base_ref": "HEAD~2"} if refs else {}
        if not refs or {"ref", "base_ref"} & set(properties):
            yield {
                name: values.get(name, "x")
                for name in properties
                if name in values or name in tool.schema.get("required", ())
            }


def everything_said(repo, agent, token):
    said = []
    for name, tool in TOOLS.items():
        for arguments in calls_of(tool, repo) if name != "workspace_close" else ():
            said.append(
                reply := agent.call(
                    name, **{**arguments, **({"workspace_token": token} if tool.needs_workspace else {})}
                )
            )
            assert reply.code != "INTERNAL", (name, arguments)
            if not reply.refused and reply.cursor:
                said.append(agent.call("read_more", workspace_token=token, cursor=reply.cursor))
    return "\n".join(reply.text for reply in said)


MODES = {
    "inspect": {},
    "pinned": {"mode": "review", "base_ref": "HEAD~2", "head_ref": "HEAD"},
    "review": {"mode": "review"},
    "code": None,
}


@pytest.mark.parametrize("mode", MODES)
def test_no_tool_leaks_in_any_role_and_only_a_code_workspace_writes(seeded, no_worker, mode, caplog):
    agent, before = Agent("developer"), seeded.snapshot(with_git=True)
    cli("task", "bind", seeded.name, "work", "--phase", "review" if mode == "review" else "coding")
    space = agent.code(seeded.record) if mode == "code" else agent.open(seeded.name, **MODES[mode])
    said = str(space.opened)
    for role in BUILT_IN_ROLES:
        cli("session", "role", agent.session.pk, role)
        said += everything_said(seeded, agent, space.token)
    said += str([cli("audit", "list", "--limit", 100_000), list(Cursor.objects.values()), caplog.text])
    assert "[secret masked]" in said and MARKER not in said
    assert mode == "code" or seeded.snapshot(with_git=True) == before


@pytest.mark.parametrize("check", ["denial", "ignores", "masking"])
def test_that_walk_fails_with_a_check_switched_off(seeded, no_worker, monkeypatch, check):
    switches = {
        "denial": ("policies.rules.denylist.is_secret_file", lambda path: False),
        "ignores": ("repos.checkout.worktree.WorkingTree.is_ignored", lambda *_: False),
        "masking": ("repos.checkout.document.secret_spans", lambda text: []),
    }
    monkeypatch.setattr(*switches[check])
    # Compiled rules remember their verdicts.
    monkeypatch.setattr("repos.checkout.registry._compiled", lambda policy, protected: Rules(policy))
    agent = Agent()
    assert MARKER in everything_said(seeded, agent, agent.open(seeded.name).token)


@pytest.mark.slow
def test_nothing_leaks_from_a_real_server_in_a_job_an_event_or_a_log(served, seeded, state):
    require_sandbox()
    agent = served.agent("developer")
    space = agent.code(seeded.record)
    with socket_for(served, agent) as socket:
        socket.send(json.dumps({"type": "subscribe", "repository": seeded.name}))
        said = str(next_of(socket, type="event")) + everything_said(seeded, agent, space.token)
    eventually(lambda: not Job.objects.active().exists())
    said += space.verify_project().ok + space.workspace_close().ok
    # The owner who allows commands shows them ignored files and history.
    others = [path for path in HIDDEN if path != "ignored.log"]
    said += agent.code(seeded.record, exec=True).exec(cmd=f"cat {' '.join(others)}").ok
    said += str(agent.request("resources/read", {"uri": agent.request("resources/list")["resources"][0]["uri"]}))
    said += str(cli("audit", "list", "--limit", 100_000)) + served.output
    logs = "".join(path.read_text() for path in state.rglob("*.log"))
    assert "[secret masked]" in logs and MARKER not in said + logs


def admin_paths():
    """Each route, with the id of a row that exists where there is one."""
    [prefix], models = (
        get_resolver().url_patterns,
        {f"{m._meta.app_label}_{m._meta.model_name}_change": m for m in site._registry},
    )
    for each in prefix.url_patterns:
        row = models.get(each.name, Repository).objects.first()
        yield f"/{settings.ADMIN_PATH}/" + re.sub(r"<\w+:\w+>", str(row.pk if row else 1), str(each.pattern))
    yield from (f"/{settings.ADMIN_PATH}/do/{name}/" for name in site.operations)


def reached_by_a_stranger(ask, name):
    """The addresses that do more than turn away. Anyone can make up a CSRF token, so each request has one."""
    forged = {"cookie": f"{settings.CSRF_COOKIE_NAME}={'a' * 32}", "x-csrftoken": "a" * 32}
    answers = ((method, path, ask(method, path, forged)) for path in list(admin_paths()) for method in ("GET", "POST"))
    return {
        path
        for method, path, answer in answers
        if name in getattr(answer, "text", "")
        or not (
            answer.status_code in (403, 404, 405)
            or "/signed-out/" in answer.headers.get("location", "")
            or "/sign-out/" in path
        )
    }


def test_no_url_on_any_listener_shows_the_admin_to_a_stranger(served, tmp_path):
    set_scene(served, tmp_path)
    for origin in (served.origin, served.admin_origin, cli("status")["tunnel_listener"]):
        ask = lambda method, path, headers=None, at=origin: served.http.request(method, at + path, headers=headers)
        assert reached_by_a_stranger(ask, "shop") == set()
        for path in (re.sub(r"\(.*|[\\^$]", "", str(each.pattern)) for each in agent_urls.urlpatterns):
            said = ask("GET", f"/{path}").text + ask("POST", f"/{path}").text
            assert "shop" not in said and settings.ADMIN_PATH not in said


def test_that_walk_fails_with_the_sign_in_switched_off(project, no_worker, monkeypatch):
    repo, client = project(), Client(enforce_csrf_checks=True, raise_request_exception=False)
    monkeypatch.setattr(site, "has_permission", lambda request: True)
    reached = reached_by_a_stranger(
        lambda method, path, headers: client.generic(method, path, headers=headers), repo.name
    )
    wanted = ["", f"repositories/{repo.record.pk}/", "audit/", *(f"do/{name}/" for name in site.operations)]
    assert {f"/{settings.ADMIN_PATH}/{path}" for path in wanted} <= reached
