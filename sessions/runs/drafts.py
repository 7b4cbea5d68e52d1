"""Code runs in drafts: reserving each one's draft, making several attempts, and describing the work."""

from typing import Any

from django.db import transaction

from policies.base.text import counted, quoted
from policies.refusal import Code, Refusal
from repos.git.location import Location
from repos.models import Repository
from sessions.drafts.lifecycle import content_of
from sessions.models import Draft, Run, Workspace
from sessions.workspaces.draft_access import reserve_draft, unfinished_draft
from sessions.workspaces.workspaces import draft_tree_of

MAX_ATTEMPTS = 8


@transaction.atomic
def attempts_of(first: Run) -> list[Run]:
    """Returns `first` and a run for each further attempt, creating the missing ones with request ids like ID#2."""
    runs = [first]
    for number in range(2, first.attempts + 1):
        arguments = {**first.arguments, "attempt": number, "first_attempt": first.pk}
        row = {"kind": first.kind, "driver": first.driver, "repository": first.repository, "arguments": arguments}
        run, _ = Run.objects.get_or_create(request_id=f"{first.request_id}#{number}", defaults=row)
        if run.arguments != arguments:
            problem = f"Attempt {number} needs the id {quoted(run.request_id)}, which another run has."
            raise Refusal(Code.REQUEST_CONFLICT, f"{problem} Choose another request id.")
        runs.append(run)
    return runs


def reserve_for(run: Run, repository: Repository, source: Location) -> Draft:
    """Reserves and returns the run's draft: a new one with no files yet, or the open one that --task names.

    Refuses if another run or workspace is working in it, or if the policy has no room for more drafts.
    """
    name = run.arguments["task"] or f"go-{run.arguments.get('first_attempt', run.pk)}"
    if count := run.arguments.get("attempts"):
        _require_room_for_all(repository, [f"{name}-{number}" for number in range(1, count + 1)])
        name = f"{name}-{run.arguments.get('attempt', 1)}"
    if existing := unfinished_draft(repository, name):
        _require_free(run, existing, source)
    return reserve_draft(repository=repository, name=name, source=source)


def describe_work(run: Run) -> dict[str, Any]:
    """Returns the state, changed files and line counts of the run's draft, with the summary of the run's report."""
    draft = Draft.objects.opened().filter(task_id=run.task_id or 0).first()
    described: dict[str, Any] = {"task": run.opening.get("task"), "state": None, "tree": None, "files": []}
    described |= {"lines_added": None, "lines_removed": None, "summary": run.report.summary if run.report else None}
    if draft is None:
        return described
    try:
        content = content_of(draft)
        added, removed = draft_tree_of(draft).store.count_lines(content.base, content.tree)
    except (Refusal, OSError) as error:
        problem = error.message if isinstance(error, Refusal) else error.strerror
        return {**described, "state": draft.state, "problem": problem}
    described |= {"state": draft.state, "tree": content.tree, "files": list(content.changes)}
    return {**described, "lines_added": added, "lines_removed": removed}


def _require_room_for_all(repository: Repository, names: list[str]) -> None:
    """Raises a Refusal unless the policy's limit on open drafts has room for a draft of each of these names."""
    limit = repository.policy.parsed.limits.drafts
    others = Draft.objects.active().filter(repository=repository).exclude(task__name__in=names).count()
    if others + len(names) > limit:
        problem = f"{repository.name} has room for {counted(max(limit - others, 0), 'more draft')}, not {len(names)}."
        raise Refusal(Code.BUSY, f"{problem} Land or discard some, or raise limits.drafts in the policy.")


def _require_free(run: Run, draft: Draft, source: Location) -> None:
    if draft.source_root != source.root:
        raise Refusal(Code.CONFLICT, f"The draft {draft} is of {draft.source_root}. Name that, or another task.")
    if draft.is_active and run.arguments.get("attempts"):
        raise Refusal(Code.CONFLICT, f"The draft {draft} exists, and an attempt needs a new one. Give another --task.")
    if other := Run.objects.unresolved().filter(task=draft.task).exclude(pk=run.pk).first():
        raise Refusal(Code.BUSY, f"The run {quoted(other.request_id)} works in this draft. Resume or cancel it first.")
    if writer := Workspace.objects.live().filter(task=draft.task, mode=Workspace.Mode.DRAFT).first():
        problem = f"{writer.session.name} has a workspace in the draft {draft}."
        raise Refusal(Code.CONFLICT, f"{problem} End it with: workspace revoke {writer.pk}")
