"""Puts the owner's comments on a draft at the top of a result, because a chat client can't be sent anything else."""

from dataclasses import replace

from mcpapi.calls.call import Result
from policies.quoting import join_text
from sessions.drafts.comments import deliver_comments
from sessions.models import Workspace


def has_comments_waiting(workspace: Workspace | None) -> bool:
    # The query that finds a workspace by its token also asks this, to save a second one on every call.
    return (
        workspace is not None and workspace.mode == Workspace.Mode.DRAFT and getattr(workspace, "has_comments", False)
    )


def with_comments(workspace: Workspace, result: Result) -> Result:
    """Marks the owner's waiting comments on the draft as delivered, and returns the result with them at its top.

    A JSON result that already lists comments is left as it is. Call this in the transaction that audits the result.
    """
    comments = deliver_comments(workspace.task_id or 0)
    if not comments:
        return result
    if not isinstance(result.body, dict):
        return replace(result, body=join_text("\n", (*(comment.as_note() for comment in comments), result.body)))
    if "comments" in result.body:
        return result
    return replace(result, body={"owner_comments": [comment.as_json() for comment in comments], **result.body})
