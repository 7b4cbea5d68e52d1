"""Turns a request into a run: which checkout, which task and which commits."""

import os
import secrets
from collections.abc import Mapping
from typing import Any

from django.db import transaction

from policies.audit import CLI
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from repos.checkout import Checkout, registry
from repos.git.location import Location
from repos.git.refs import fork_point, resolve_commit
from repos.git.worktree_status import default_branch
from repos.history.diff import changed_files
from repos.models import Repository
from repos.sandbox.choice import sandbox_problem
from sessions.access.switch import access_is_on
from sessions.models import Run, Task, Workspace
from sessions.workspaces import tasks

DEFAULTS = {"task": "", "driver": "manual", "base_ref": "", "head_ref": "", "exec": False, "check": []}
DEFAULTS |= {"connector": "repomcp", "effort": ""}

_MODES: dict[str, str] = {"review": "review", "architecture": "inspect", "code": "code"}


def find_or_create_run(request_id: str, given: Mapping[str, Any], *, resuming: bool) -> Run:
    """`given` holds only the arguments that were given. A resume need not repeat them."""
    arguments = {**DEFAULTS, **given}
    if (run := Run.objects.filter(request_id=request_id).first()) is None:
        if not {"repository", "kind", "prompt"} <= given.keys():
            raise Refusal(Code.NOT_FOUND, f"There is no run {quoted(request_id)}. Nothing was sent; start it anew.")
        row = {"kind": arguments["kind"], "driver": arguments["driver"], "arguments": arguments}
        row["repository"] = registry.get_repository(arguments["repository"])
        run, _ = Run.objects.get_or_create(request_id=request_id, defaults=row)
    if differing := [name for name in (given if resuming else arguments) if run.arguments.get(name) != arguments[name]]:
        problem = f"The run {quoted(request_id)} had another {', '.join(differing).replace('_', '-')}."
        raise Refusal(Code.REQUEST_CONFLICT, f"{problem} Repeat its arguments, or give these under a new id.")
    return run


@transaction.atomic
def plan(run: Run) -> None:
    """Refuses here whatever would make the model's work impossible."""
    given = run.arguments
    if (repository := run.repository) is None or not repository.enabled:
        raise Refusal(Code.CONFLICT, "The repository is disabled or removed. Enable it, or start a new run.")
    if not access_is_on():
        raise Refusal(Code.FORBIDDEN, "Agent access is off. Turn it on first.")
    location = _location(repository, given["repository"], given["task"])
    opening: dict[str, Any] = {"repository": repository.name, "mode": _MODES[run.kind]}
    opening |= {"worktree": location.root} if location.root != repository.path else {}
    if run.kind == Run.Kind.REVIEW:
        pins, withheld = _pins(registry.open_checkout(repository, location), given["base_ref"], given["head_ref"])
        opening |= pins
        run.update(withheld_files=withheld)
    if run.kind == Run.Kind.CODE:
        _require_writable(repository, location, needs_sandbox=given["exec"] or bool(given["check"]))
        opening |= {"exec": True} if given["exec"] else {}
    if task := _task(run, repository, location):
        opening["task"] = task.name
    run.update(root=location.root, task=task, opening={**opening, "request_id": f"go-{secrets.token_hex(16)}"})


def own_task_name(run: Run) -> str:
    return f"go-{run.pk}"


def _location(repository: Repository, given: str, task_name: str) -> Location:
    named = registry.find_worktree(repository, given) if os.path.isabs(given) else None
    task = Task.objects.filter(repository=repository, name=task_name, finished_at=None).first()
    if named and task and task.root != named.root:
        raise Refusal(Code.CONFLICT, f"The task {task.name} is in {task.root}. Name that checkout, or another task.")
    return named or (task.location if task else repository.location)


def _pins(checkout: Checkout, base_ref: str, head_ref: str) -> tuple[dict[str, str], int]:
    """Also how many of the changed files the policy hides."""
    git, head_ref = checkout.git, head_ref or "HEAD"
    if not (base_ref := base_ref or default_branch(git.location) or ""):
        raise Refusal(Code.INVALID_ARGUMENT, "This repository has no default branch to compare with. Give --base-ref.")
    try:
        base, head = resolve_commit(git, base_ref), resolve_commit(git, head_ref)
    except Refusal as refusal:
        raise Refusal(refusal.code, refusal.message.replace("git_log", "git log")) from None
    if (fork := fork_point(git, base, head)) == head:
        problem = f"{head_ref} has no commit that {base_ref} lacks, and a review sees only commits."
        raise Refusal(Code.INVALID_ARGUMENT, f"{problem} Commit on a branch, or give an earlier --base-ref.")
    return {"base_ref": base, "head_ref": head}, changed_files(checkout.at(head), fork, head).withheld


def _require_writable(repository: Repository, location: Location, *, needs_sandbox: bool) -> None:
    if not repository.policy.parsed.write.include:
        remedy = f"Allow writing with: policy set {repository.name} coding"
        raise Refusal(Code.FORBIDDEN, f"The policy of {repository.name} is read-only. {remedy}")
    if writer := Workspace.objects.writer_in(location.root):
        problem = f"{writer.session.name} has a code workspace in this checkout."
        raise Refusal(Code.CONFLICT, f"{problem} End it with: workspace revoke {writer.pk}")
    if other := Run.objects.unresolved().filter(root=location.root, kind=Run.Kind.CODE).first():
        raise Refusal(Code.BUSY, f"The run {quoted(other.request_id)} is coding here. Resume or cancel it first.")
    if needs_sandbox and (problem := sandbox_problem() or ""):
        raise Refusal(Code.UNAVAILABLE, f"--exec and --check need the sandbox. {problem}")


def _task(run: Run, repository: Repository, location: Location) -> Task | None:
    name, current = run.arguments["task"], tasks.unfinished_task(location.root)
    if not name and run.kind != Run.Kind.CODE:
        return None
    if current and name in ("", current.name):
        return current
    return tasks.bind_task(repository=repository, name=name or own_task_name(run), location=location, actor=CLI)
