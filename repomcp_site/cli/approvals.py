"""Answering the requests that wait."""

from typing import Annotated, Any

import typer

from policies.audit import CLI
from policies.refusal import Code, Refusal
from policies.roles import get_role
from repomcp_site.cli.output import Output, command, group, table
from repomcp_site.cli.tasks import Exec, Network, NoSandbox
from sessions.access import approvals
from sessions.models import Approval
from sessions.workspaces import write_requests
from sessions.workspaces.grants import Powers
from sessions.workspaces.write_requests import Remedy

approval = group("Answer clients that ask to connect or to write.")


def _clears(flag: str, help_text: str) -> Any:
    return typer.Option(f"--{flag}", help=help_text, rich_help_panel="Clearing the way for a write")


@command(approval, "list")
def list_approvals() -> Output:
    """List the waiting requests. A client's name for itself is unverified."""
    rows = map(_describe, Approval.objects.waiting().select_related("repository__policy", "session__role"))
    return table(rows, "code", "kind", "client", "wants", "needs", "expires_at", empty="No request is waiting.")


@command(approval)
def approve(
    code: str,
    role: Annotated[str, typer.Option(help="The session's role; for a write, only developer.")] = "",
    name: Annotated[str, typer.Option(help="The session's name; by default the client's.")] = "",
    execute: Exec = False,
    network: Network = False,
    no_sandbox: NoSandbox = False,
    developer_role: Annotated[bool, _clears(Remedy.DEVELOPER_ROLE, "Make a code-reader a developer.")] = False,
    coding_policy: Annotated[bool, _clears(Remedy.CODING_POLICY, "Let a read-only policy write.")] = False,
    close_workspace: Annotated[bool, _clears(Remedy.CLOSE_WORKSPACE, "Close the open code workspace.")] = False,
    bind_task: Annotated[bool, _clears(Remedy.BIND_TASK, "Start a task, finishing any other.")] = False,
    rebind: Annotated[bool, _clears(Remedy.REBIND, "Rebind the task to the current branch.")] = False,
    coding_phase: Annotated[bool, _clears(Remedy.CODING_PHASE, "Move the task back to coding.")] = False,
    clear_all: Annotated[bool, _clears("clear-all", "Do whichever of these is needed.")] = False,
) -> Output:
    """Approve a request. The audit marks it as approved from the command line."""
    request = approvals.get_approval(code)
    flags = (developer_role or role == "developer", coding_policy, close_workspace, bind_task, rebind, coding_phase)
    remedies = [remedy for remedy, given in zip(Remedy, flags, strict=True) if given or clear_all]
    if request.kind == Approval.Kind.GRANT:
        if role not in ("", "developer") or name:
            raise Refusal(
                Code.INVALID_ARGUMENT, "This is a request to write. It takes no name, and no role but developer."
            )
        return _approve_write(request, remedies, Powers(execute, network, not no_sandbox))
    if execute or network or no_sandbox:
        raise Refusal(
            Code.INVALID_ARGUMENT, "This is a sign-in, which grants no commands. Give only --role and --name."
        )
    session = approvals.approve_sign_in(approval=request, role=get_role(role) if role else None, name=name, actor=CLI)
    return Output({"code": request.code, **session.as_json()}, f"Approved {session.name}, as {session.role}.")


@command(approval)
def deny(
    code: Annotated[str, typer.Argument()] = "",
    every: Annotated[bool, typer.Option("--all", help="Deny every waiting request.")] = False,
) -> Output:
    """Deny a request. The client is told."""
    if every == bool(code):
        raise typer.BadParameter("Give a code, or --all.")
    if every:
        count = approvals.deny_all(actor=CLI)
        return Output({"denied": count}, f"Denied {count}.")
    approvals.deny(approval=(request := approvals.get_approval(code)), actor=CLI)
    return Output({"code": request.code, "state": "denied"}, f"Denied {request.code}.")


def _approve_write(request: Approval, remedies: list[Remedy], powers: Powers) -> Output:
    try:
        grant = write_requests.approve_write(approval=request, remedies=remedies, powers=powers, actor=CLI)
    except write_requests.Blocked as blocked:
        flags = " ".join(f"--{each.remedy}" for each in blocked.obstacles)
        raise Refusal(blocked.code, f"{blocked.message} To clear that, add {flags}, or --clear-all.") from None
    return Output({"code": request.code, **grant.as_json()}, f"Granted {grant.powers} for the task {grant.task}.")


def _describe(request: Approval) -> dict[str, Any]:
    common = {name: getattr(request, name) for name in ("code", "kind", "client", "expires_at")}
    if request.repository is None:
        details = {"redirect_uri": request.redirect_uri, "scopes": request.scopes, "needs": []}
        return {**common, **details, "wants": f"to connect, returning to {request.redirect_uri}"}
    try:
        needs = [f"--{each.remedy}" for each in write_requests.obstacles(request)]
    except Refusal:
        needs = ["its checkout, which is gone"]
    wants = f"to write{' and run commands' * request.wants_exec} in {request.repository.name}: {request.reason}"
    details = {"repository": request.repository.name, "path": request.root, "task": request.task_name or None}
    return {**common, **details, "reason": request.reason, "exec": request.wants_exec, "needs": needs, "wants": wants}
