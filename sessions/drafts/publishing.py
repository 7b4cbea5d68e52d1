"""Publishes a draft that landed as a branch, and records what left the machine."""

from typing import Any

from django.db import transaction

from policies import audit
from policies.refusal import Code, Refusal
from repos.drafts.publishing import Publication
from repos.system.edit_lock import edit_lock
from repos.system.wakeups import wake
from sessions.models import Draft
from sessions.workspaces.workspaces import draft_tree_of


def publish_draft(*, draft: Draft, actor: audit.Actor) -> str:
    """Pushes the draft's branch and opens a request. Returns its URL, or "" if the remote is on no known forge.

    `describe_publication` then says what happened. After a Refusal the branch is kept, and this can be repeated.
    """
    with edit_lock(f"publish {draft.pk}"):
        draft.refresh_from_db()
        _require_branch(draft)
        try:
            url = _publish(draft, actor)
        except Refusal as refusal:
            _record(draft, actor, refusal.message, outcome=refusal.code)
            parts = (_describe_push(draft), refusal.message, "Publish again when that is fixed. Nothing was lost.")
            raise Refusal(refusal.code, " ".join(filter(None, parts))) from None
    return url


def describe_publication(draft: Draft) -> str:
    """Returns what Publish did, for the owner, or "" if it has never succeeded for this draft."""
    if "url" not in draft.outcome:
        return ""
    if url := draft.outcome["url"]:
        return f"{_describe_push(draft)} Its request is {url}"
    return f"{_describe_push(draft)} That remote is not known to be on GitHub or GitLab, so no request was opened."


def _require_branch(draft: Draft) -> None:
    if draft.state != Draft.State.LANDED:
        raise Refusal(Code.CONFLICT, f"The draft {draft} is {draft.state}. Only one landed as a branch is published.")
    if draft.outcome["as"] != "branch":
        raise Refusal(Code.CONFLICT, f"The draft {draft} did not land as a branch. Push its work with git push.")


def _publish(draft: Draft, actor: audit.Actor) -> str:
    branch = draft.outcome["branch"]
    publication = Publication(draft_tree_of(draft).source, branch=branch, landed_commit=draft.outcome["commit"])
    # Once they are pushed, the remote no longer lacks them. So a retry repeats what the first try found.
    others = publication.describe_other_commits() or draft.outcome.get("also_published", "")
    publication.push(pushed_before=draft.outcome.get("pushed", ""))
    pushed = {"remote": str(publication.remote), "pushed": publication.tip, "also_published": others}
    _record(draft, actor, f"{branch} is on {publication.remote} at {publication.tip}. {others}", values=pushed)
    url = publication.open_request(started_from=draft.source_branch, summary=draft.summary)
    _record(draft, actor, url or "no request, as the remote is on no known forge", values={"url": url or None})
    return url


def _describe_push(draft: Draft) -> str:
    outcome = draft.outcome
    if "pushed" not in outcome:
        return ""
    return f"Pushed {outcome['branch']} to {outcome['remote']}. {outcome['also_published']}".strip()


@transaction.atomic
def _record(
    draft: Draft, actor: audit.Actor, detail: str, *, outcome: str = audit.OK, values: dict[str, Any] | None = None
) -> None:
    """Adds the values to the draft's outcome, and a row to the audit log."""
    draft.update(outcome={**draft.outcome, **(values or {})})
    detail = f"{draft.task.name}: {detail}".strip()
    audit.record(actor=actor, tool="draft publish", repository=draft.repository.name, detail=detail, outcome=outcome)
    wake()
