"""Tasks, and the grants and workspaces under them."""

from typing import Annotated

import typer

from policies.audit import CLI
from policies.base.text import counted
from repomcp_site.cli.output import Output, command, group, table
from repos.checkout import registry
from sessions.changes import changes
from sessions.models import Grant, Report, Task, Workspace
from sessions.workspaces import grants, tasks, workspaces

task = group("Bind a checkout to a piece of work, move it between coding and review, and undo it.")
grant = group("Give leave to write, ahead of the request.")
workspace = group("See and end what agents have open.")

_MOST_LISTED = 500

Repo = Annotated[str, typer.Argument(metavar="REPO")]
TaskName = Annotated[str, typer.Argument(metavar="TASK")]
Id = Annotated[str, typer.Argument(metavar="ID")]
Exec = Annotated[bool, typer.Option("--exec", help="Also run commands, in the sandbox.")]
Network = Annotated[bool, typer.Option("--network", help="Let commands and checks reach the network.")]
NoSandbox = Annotated[bool, typer.Option("--no-sandbox", help="Run commands as you, unconfined.")]


@command(task)
def bind(
    repo: Repo,
    name: TaskName,
    phase: Annotated[Task.Phase, typer.Option(help="The phase to start in.")] = Task.Phase.CODING,
    worktree: Annotated[str, typer.Option(help="A linked worktree's path or branch.")] = "",
) -> Output:
    """Start a task on the checkout's current branch."""
    repository = registry.get_repository(repo)
    location = registry.find_worktree(repository, worktree) if worktree else None
    return _show(tasks.bind_task(repository=repository, name=name, phase=phase.value, location=location, actor=CLI))


@command(task, "list")
def list_tasks() -> Output:
    """List the tasks, newest first."""
    rows = (each.as_json() for each in Task.objects.select_related("repository")[:_MOST_LISTED])
    return table(rows, "repository", "name", "state", "branch", "created_at", empty="There is no task.")


@command(task, "phase")
def set_phase(repo: Repo, name: TaskName, phase: Task.Phase) -> Output:
    """Move a task to coding or review. Its workspaces and grants end."""
    tasks.set_phase(task=(found := _find(repo, name)), phase=phase.value, actor=CLI)
    return _show(found)


@command(task)
def rebind(repo: Repo, name: TaskName) -> Output:
    """Bind a task to the branch that its checkout is on now."""
    tasks.rebind_task(task=(found := _find(repo, name)), actor=CLI)
    return _show(found)


@command(task)
def finish(repo: Repo, name: TaskName) -> Output:
    """End a task. Its changes stay, and can still be undone."""
    tasks.finish_task(task=(found := _find(repo, name)), actor=CLI)
    return _show(found)


@command(task)
def undo(
    repo: Repo, name: TaskName, change: Annotated[str, typer.Option(metavar="ID", help="Only this one.")] = ""
) -> Output:
    """Put back every file that the task changed. Refuses if someone changed one afterwards."""
    paths = changes.undo_for_owner(task=_find(repo, name), change_id=change, actor=CLI)
    text = "\n  ".join([f"Restored {counted(len(paths), 'file')}:", *paths]) if paths else "There is nothing to undo."
    return Output({"restored": paths}, text)


@command(task)
def report(repo: Repo, name: TaskName) -> Output:
    """Print the reports that models filed for a task, newest first."""
    reports = Report.objects.filter(task=_find(repo, name)).select_related("workspace__session")
    text = "\n\n".join(f"== {each} ({each.created_at.astimezone():%Y-%m-%d %H:%M})\n{each.summary}" for each in reports)
    return Output([each.as_json() for each in reports], text or "No report has been filed.")


@command(grant)
def issue(
    repo: Repo,
    name: TaskName,
    ttl: Annotated[int, typer.Option(metavar="SECONDS", help="Time to use it, at most 3600.")] = grants.DEFAULT_TTL_S,
    execute: Exec = False,
    network: Network = False,
    no_sandbox: NoSandbox = False,
) -> Output:
    """Make a grant that opens one code workspace, as its write_grant. It is shown once."""
    powers = grants.Powers(execute, network, not no_sandbox)
    made, token = grants.issue_grant(task=_find(repo, name), ttl_s=ttl, powers=powers, actor=CLI)
    lines = [f"Grant {made.id} ({made.powers}), to be used by {made.expires_at.astimezone():%H:%M:%S}:", token]
    if not made.task.repository.policy.parsed.write.include:
        lines.append("The policy is read-only, so no file can be changed. Setting another voids this grant.")
    return Output({"id": made.id, "grant": token, "expires_at": made.expires_at}, "\n".join(lines))


@command(grant, "list")
def list_grants() -> Output:
    """List the grants, newest first."""
    rows = (each.as_json() for each in Grant.objects.select_related("task__repository")[:_MOST_LISTED])
    return table(rows, "id", "repository", "task", "state", "powers", "expires_at", empty="There is no grant.")


@command(grant, "revoke")
def revoke_grant(grant_id: Id) -> Output:
    """Revoke a grant, and end the workspace that it opened."""
    grants.revoke_grant(grant=grants.get_grant(grant_id), actor=CLI)
    return Output(grants.get_grant(grant_id).as_json(), f"Revoked the grant {grant_id}.")


@command(workspace, "list")
def list_workspaces(
    every: Annotated[bool, typer.Option("--all", help="Also those that have ended.")] = False,
) -> Output:
    """List the open workspaces."""
    found = (Workspace.objects.all() if every else Workspace.objects.live()).select_related(
        "session", "repository", "task"
    )
    rows = (each.as_json() for each in found[:_MOST_LISTED])
    return table(
        rows, "id", "session", "repository", "mode", "task", "state", "expires_at", empty="No workspace is open."
    )


@command(workspace, "revoke")
def revoke_workspace(workspace_id: Id) -> Output:
    """End a workspace and its jobs."""
    workspaces.close_workspace(workspace=workspaces.get_workspace(workspace_id), closed_as="revoked", actor=CLI)
    return Output(workspaces.get_workspace(workspace_id).as_json(), f"Revoked the workspace {workspace_id}.")


def _find(repo: str, name: str) -> Task:
    return tasks.get_task(registry.get_repository(repo), name)


def _show(found: Task) -> Output:
    return Output(found.as_json(), f"The task {found.name}: {found.state}, on {tasks.describe_branch(found.branch)}.")
