"""Calls every tool in the catalog in the ways most likely to reveal a hidden file, which holds the marker."""

import itertools
import os

from mcpapi.catalog import TOOLS
from policies.rules.permissions import BUILT_IN_ROLES
from repos.checkout.formats import open_document
from sessions.jobs.submission import cancel
from sessions.models import Cursor, Job
from tests.support.drafts import allowed_agent
from tests.support.patches import envelope, update
from tests.support.servers import cli

MARKER = "LEAKED"
# Each of these but a.py is hidden in a different way, or has a masked secret.
TARGET_PATHS = [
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
EDITING_TOOLS = ("edit_file", "write_file", "apply_changes", "apply_patch", "rename_symbol")
POLICY = {
    "read": {"include": ["**"], "exclude": ["private"]},
    "dotfiles": ["**"],
    "checks": [{"id": "all", "command": "grep -R . ."}],
}
READ_ONLY_MODES = {
    "inspect": {},
    "pinned": {"mode": "review", "base_ref": "HEAD~2", "head_ref": "HEAD"},
    "review": {"mode": "review"},
}


def argument_sets(tool, repo, targets):
    """Yields arguments made from the tool's schema: each target path, with each operation, with and without refs."""
    properties = tool.schema["properties"]
    required = tool.schema.get("required", ())
    takes_a_path = properties.keys() & {"id", "path", "paths", "changes", "glob", "patch"}
    paths = targets if takes_a_path else ["a.py"]
    operations = properties.get("operation", {}).get("enum", [None])
    ref_choices = [{}]
    if properties.keys() & {"ref", "base_ref"}:
        ref_choices.append({"ref": "HEAD~2", "base_ref": "HEAD~2"})
    for path, operation in itertools.product(paths, operations):
        for choice in (*ref_choices, *other_choices(tool, repo, path)):
            values = {**argument_values(tool, repo, path), "operation": operation, **choice}
            yield {name: values.get(name, "x") for name in properties if name in values or name in required}


def other_choices(tool, repo, path):
    """Returns further values, each of which takes the tool down another way to the file."""
    pinned = {"mode": "review", "base_ref": "HEAD~2", "head_ref": "HEAD"}
    choices = {
        "repository_list": [{"sort": "recent", "profile": "x", "limit": 1}],
        "find_checkout": [{"repository": f"owner/{repo.name}", "max_results": 1}],
        "repository_info": [{"max_worktrees": 1}],
        "watch_repository": [{"interval_s": 300}],
        "workspace_open": [
            {**pinned, "worktree": str(repo.path)},
            {"scope_prefix": "private"},
            {"mode": "code", "task": "other", "exec": True, "reason": "x", "write_grant": "x"},
        ],
        "fast_context": [{"max_files": 12}],
        "read_file": [{"start_line": 1, "max_lines": 1}],
        "glob": [{"limit": 1}],
        "grep": [
            {"multiline": True, "pattern": "value.*", "context": 2, "limit": 1},
            {"pattern": r"value\|x", "glob": f"{path},none"},
            {"pattern": MARKER.lower(), "literal": True, "case_sensitive": False, "files_only": True},
        ],
        "git_log": [{"changed_text": "value", "limit": 1}, {"changed_text": MARKER, "ref": "HEAD~2..HEAD"}],
        "git_diff": [{"base_ref": "HEAD~2...HEAD"}, {"base_ref": "HEAD~2", "head_ref": "HEAD", "stat": True}],
        "git_blame": [{"start_line": 1, "max_lines": 1}],
        "forge_report": [{"number": 1}],
        "symbols": [{"symbol": None, "line": 1, "column": 5}, {"by_name": True}],
        "rename_symbol": [{"column": 1, "dry_run": True, "leave_unattributed": True}],
        "edit_file": [{"expected_sha256": "0" * 16}, {"old_text": "value", "replace_all": True}],
        "apply_changes": [{"dry_run": True}],
        "apply_patch": [
            {"patch": update("-value = 'https://u:L", path=path)},
            {"patch": envelope(f"*** Delete File: {path}"), "dry_run": True},
        ],
        "finish": [{"commit_message": "x", "findings": [{"path": path, "line": 1, "severity": "note", "text": "x"}]}],
        "verify_project": [{"as_text": True, "check": "all"}],
        "isolated_change": [{"as_text": True, "check": "all"}],
        "exec": [{"cwd": ".", "background": True, "timeout_s": 60}, {"as_text": True, "interactive": True}],
        "exec_poll": [{"as_text": True, "cursor": "0"}],
        "exec_input": [{"as_text": True}],
        "request_access": [{"hosts": ["mirror.invalid"], "paths": [f"{path}/.x"]}],
    }
    return choices.get(tool.name, [])


def argument_values(tool, repo, path):
    """Returns, by argument name, the value that is most likely to make a tool reveal the file at `path`."""
    data = (repo / path).read_bytes() if (repo / path).is_file() else b""
    file_hash = open_document(path, data, masked=True, charset=None).sha256
    return {
        "path": path,
        "paths": [path],
        "glob": path,
        "repository": repo.name,
        "symbol": "value",
        "id": f"{repo.name}:{path}",
        "wait_s": 0,
        "pattern": "." if "literal" in tool.schema["properties"] else "**",
        "prompt": "return value",
        "query": "value" if tool.name == "search" else "",
        "old_text": "value = 'https://u:L",
        "new_text": "x",
        "new_name": "renamed",
        **({"line": 1} if tool.name == "rename_symbol" else {}),
        "expected_sha256": file_hash,
        "changes": [{"op": "move", "path": path, "to": "moved.txt", "expected_sha256": file_hash}],
        "patch": f"diff --git a/{path} b/x\ncopy from {path}\ncopy to {os.urandom(4).hex()}.txt\n",
        "outcome": "completed",
        "request_id": os.urandom(4).hex(),
        "cmd": "cat .env private/* link",
        "job_id": Job.objects.order_by("created_at").values_list("pk", flat=True).last() or "x",
    }


def call_every_tool(repo, agent, token, targets=TARGET_PATHS):
    """Yields the name, the arguments and the reply of each call, second pages included. It closes no workspace."""
    agent.shows_cards = True
    for name, tool in TOOLS.items():
        if name == "workspace_close":
            continue
        for arguments in argument_sets(tool, repo, targets):
            if tool.needs_workspace:
                arguments["workspace_token"] = token
            reply = agent.call(name, **arguments)
            assert reply.code != "INTERNAL", (name, arguments)
            yield name, arguments, reply
            if not reply.refused:
                yield from _follow_up(agent, token, name, reply)


def _follow_up(agent, token, name, reply):
    """Reads the next page, and clears the way for later calls: they must find the files as they were, and no job."""
    for job in Job.objects.filter(state="queued", interactive=False):
        cancel(job=job)
    calls = {}
    if reply.cursor:
        calls["read_more"] = {"cursor": reply.cursor}
    if name in EDITING_TOOLS and (change_id := reply.json.get("change_id")):
        calls["undo"] = {"change_id": change_id, "request_id": os.urandom(4).hex()}
    for tool, arguments in calls.items():
        yield tool, {"workspace_token": token, **arguments}, agent.call(tool, workspace_token=token, **arguments)


def call_in_every_role(repo, agent, token, targets=TARGET_PATHS):
    """Like `call_every_tool`, once for each role. Then it closes the workspace.

    A narrower role is refused a tool whatever its arguments, or else has a part of the developer's access. So only the
    developer tries every target.
    """
    for role in BUILT_IN_ROLES:
        cli("session", "role", agent.session.pk, role)
        yield from call_every_tool(repo, agent, token, targets if role == "developer" else targets[:1])
    yield "workspace_close", {"workspace_token": token}, agent.call("workspace_close", workspace_token=token)


def output_of_every_tool(*arguments):
    return "\n".join(reply.everything for _, _, reply in call_every_tool(*arguments))


def any_tool_leaks(*arguments):
    """Stops at the first reply that holds the marker."""
    return any(MARKER in reply.everything for _, _, reply in call_every_tool(*arguments))


def output_in_every_role(*arguments):
    return "\n".join(reply.everything for _, _, reply in call_in_every_role(*arguments))


def open_in_mode(repo, mode):
    agent = allowed_agent(repo)
    options = {**READ_ONLY_MODES, "draft": {"mode": "draft", "task": "fix"}}
    workspace = agent.code(repo.record) if mode == "code" else agent.open(repo.name, **options[mode])
    return agent, workspace


def output_on_record(caplog):
    """Returns the text of the audit, the saved cursors and the log."""
    return str([cli("audit", "list", "--limit", 100_000), list(Cursor.objects.values()), caplog.text])
