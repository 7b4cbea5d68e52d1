"""Requests for hosts and for single dot paths, which widen one workspace or, if remembered, the policy."""

from collections.abc import Iterable, Sequence

from django.db import transaction
from django.db.models import QuerySet

from policies import audit
from policies.base.signing import sign
from policies.base.text import escape_multiline, quoted
from policies.refusal import Code, Refusal
from policies.rules.document import DotPaths
from policies.rules.dot_paths import require_askable
from policies.rules.hosts import HostRules, destinations_of, is_exact
from policies.rules.masking import mask
from repos.checkout import Checkout, registry
from repos.models import Repository
from repos.network.addresses import OwnListeners, is_known_to_be_private
from sessions.access import approvals
from sessions.authority.check import current_denial
from sessions.callers import AccessOff
from sessions.models import Approval, Job, Task, Workspace

MAX_ENTRIES = 10
_MAX_WAITING_PER_WORKSPACE = 5
_MAX_TEXT_CHARS = 2000


def host_rules_of(workspace: Workspace) -> HostRules:
    """Returns the hosts that the policy, the grant and the owner's answers allow, as they were in these rows."""
    network = workspace.repository.policy.parsed.network
    grant = workspace.grant
    allowed = [*network.allow, *workspace.hosts, *(grant.hosts if grant else ())]
    return HostRules(frozenset(allowed), frozenset(network.deny), allow_all=bool(grant and grant.network))


def host_rules(workspace_id: str) -> HostRules:
    """Returns the hosts that the workspace may reach now. One that no longer exists may reach none."""
    workspace = Workspace.objects.select_related("repository__policy", "grant").filter(pk=workspace_id).first()
    return host_rules_of(workspace) if workspace else HostRules()


def denied_hosts(workspace: Workspace) -> frozenset[str]:
    """Returns the entries that the owner has denied to this workspace. Its jobs don't ask for those again."""
    return _denied(workspace, "hosts")


def missing_hosts(workspace: Workspace, entries: Sequence[str]) -> list[str]:
    """Returns the entries that are not allowed yet. Refuses one that no approval could allow."""
    rules = host_rules_of(workspace)
    own = OwnListeners.current()
    for entry in entries:
        if workspace.grant is None:
            raise Refusal(Code.FORBIDDEN, "This workspace runs no commands. Open one with mode draft and exec first.")
        if all(map(rules.denies, destinations_of(entry))):
            raise Refusal(Code.FORBIDDEN, f"The policy denies the host {quoted(entry)}. Use another, or go without.")
        if any(map(own.is_named_by, destinations_of(entry))):
            raise Refusal(Code.FORBIDDEN, f"{quoted(entry)} is repomcp itself, which no job may reach. Go without.")
    missing = [entry for entry in entries if not rules.covers(entry)]
    for entry in missing:
        if not is_exact(entry) and is_known_to_be_private(entry):
            problem = f"{quoted(entry)} is not a public address, so it can only be allowed with a port."
            raise Refusal(Code.INVALID_ARGUMENT, f"{problem} Give HOST:PORT, such as localhost:5432.")
    return missing


def missing_paths(workspace: Workspace, checkout: Checkout, paths: Iterable[str]) -> list[str]:
    """Returns the dot paths that are not allowed yet. It looks at no file, so its answer says nothing about any."""
    rules = checkout.rules
    missing = []
    for path in dict.fromkeys(paths):
        require_askable(rules, path, scope=checkout.scope, to_write=workspace.can_write)
        if not (rules.create(path) if workspace.can_write else rules.read(path)):
            missing.append(path)
    return missing


@transaction.atomic
def ask(*, workspace: Workspace, hosts: Sequence[str], paths: Sequence[str], reason: str) -> Approval:
    """Files a model's request. Returns an earlier one instead if that waits for the same things, or denied them.

    Refuses if the owner has denied only some of them, so that adding a host is no way to ask again.
    """
    for earlier in Approval.objects.filter(workspace=workspace):
        if earlier.state in ("pending", "denied") and _covers(earlier, hosts, paths):
            return earlier
    denied = [*denied_hosts(workspace).intersection(hosts), *_denied(workspace, "paths").intersection(paths)]
    if denied:
        names = ", ".join(map(quoted, sorted(denied)))
        raise Refusal(Code.FORBIDDEN, f"The owner has denied {names} to this workspace. Ask only for the rest.")
    if _waiting(workspace).count() >= _MAX_WAITING_PER_WORKSPACE:
        codes = ", ".join(request.code for request in _waiting(workspace))
        raise Refusal(Code.BUSY, f"This workspace has requests waiting ({codes}). Ask the user to answer those first.")
    return _file(workspace, hosts, paths, reason=_safe_text(reason))


@transaction.atomic
def ask_for_job(job: Job, entries: Sequence[str]) -> Approval | None:
    """Files a request for the hosts that a job tried to reach, unless one waits for the first of them already.

    Returns None if the workspace may not ask. A request never grows, so the owner allows only what they were shown.
    """
    workspace = job.workspace
    waiting = list(_waiting(workspace))
    if earlier := next((request for request in waiting if entries[0] in request.hosts), None):
        return earlier
    if len(waiting) >= _MAX_WAITING_PER_WORKSPACE or current_denial(workspace.pk):
        return None
    try:
        return _file(workspace, entries[:MAX_ENTRIES], [], command=_safe_text(job.summary))
    except AccessOff:
        return None


@transaction.atomic
def approve_access(*, approval: Approval, actor: audit.Actor, remember: bool = False) -> None:
    """Allows the hosts and paths for the rest of the workspace. With `remember`, also adds them to the policy."""
    approvals.decide(approval, Approval.Decision.APPROVED, actor)
    assert approval.workspace_id
    workspace = Workspace.objects.select_related("task").get(pk=approval.workspace_id)
    if not remember and (denial := current_denial(workspace.pk)):
        problem = f"Nothing was changed, because the workspace that asked can no longer act. {denial.reason}"
        raise Refusal(Code.CONFLICT, f"{problem} Deny the request, or remember it for the repository.")
    asked = DotPaths(write=approval.paths) if workspace.can_write else DotPaths(read=approval.paths)
    hosts = list(dict.fromkeys([*workspace.hosts, *approval.hosts]))
    Workspace.objects.filter(pk=workspace.pk).update(hosts=hosts, dot_paths=_added(workspace.dot_paths, asked))
    if workspace.task and workspace.source_root:
        Task.objects.filter(pk=workspace.task.pk).update(dot_paths=_added(workspace.task.dot_paths, asked))
    repository = Repository.objects.select_related("policy").get(pk=workspace.repository.pk)
    extent = "the repository" if remember else f"workspace {workspace.pk}"
    detail = f"{approval.code}: {', '.join([*approval.hosts, *approval.paths])} for {extent}"
    audit.record(actor=actor, tool="approval approve", repository=repository.name, detail=detail)
    if remember:
        # A reviewer asked to write only in a tree that is thrown away.
        remembered = DotPaths(read=approval.paths) if workspace.in_scratch_tree else asked
        widened = repository.policy.parsed.with_hosts(approval.hosts).with_dot_paths(remembered)
        registry.widen_policy(repository=repository, policy=widened, actor=actor)
        _approve_covered_requests(repository, widened.network.allow, actor)


def _approve_covered_requests(repository: Repository, allowed: Sequence[str], actor: audit.Actor) -> None:
    """Answers other workspaces' requests for hosts that the policy now allows, as when several drafts install."""
    for request in Approval.objects.waiting().filter(repository=repository, kind=Approval.Kind.HOST):
        if not request.paths and set(request.hosts).issubset(allowed):
            approvals.decide(request, Approval.Decision.APPROVED, actor)
            detail = f"{request.code}: {', '.join(request.hosts)}, which the policy now allows"
            audit.record(actor=actor, tool="approval approve", repository=repository.name, detail=detail)


def _file(workspace: Workspace, hosts: Sequence[str], paths: Sequence[str], **details: str) -> Approval:
    return approvals.file_request(
        kind=Approval.Kind.HOST if hosts else Approval.Kind.PATH,
        client=workspace.session.name,
        request_digest=sign("access request", workspace.pk, list(hosts), list(paths)),
        session=workspace.session,
        repository=workspace.repository,
        workspace=workspace,
        root=workspace.checkout_location.root,
        task_name=workspace.task.name if workspace.task else "",
        hosts=list(hosts),
        paths=list(paths),
        wants_write=workspace.can_write,
        **details,
    )


def _waiting(workspace: Workspace) -> QuerySet[Approval]:
    return Approval.objects.waiting().filter(workspace=workspace)


def _denied(workspace: Workspace, field: str) -> frozenset[str]:
    denied = Approval.objects.filter(workspace=workspace, decision=Approval.Decision.DENIED)
    return frozenset(item for items in denied.values_list(field, flat=True) for item in items)


def _covers(request: Approval, hosts: Sequence[str], paths: Sequence[str]) -> bool:
    return set(hosts) <= set(request.hosts) and set(paths) <= set(request.paths)


def _added(stored: dict[str, list[str]], asked: DotPaths) -> dict[str, list[str]]:
    return DotPaths(**stored).joined(asked).model_dump(exclude_defaults=True)


def _safe_text(text: str) -> str:
    shown = escape_multiline(mask(text))
    return shown if len(shown) <= _MAX_TEXT_CHARS else f"{shown[:_MAX_TEXT_CHARS]} [cut: the job's page has the rest]"
