"""Records that a draft has landed, and finishes or abandons a landing that a crash interrupted."""

import logging
from contextlib import suppress
from typing import Any

from policies import audit
from policies.base.text import counted
from policies.refusal import Refusal
from repos.checkout import Checkout
from repos.drafts.committing import IndexUpdate, OwnerRepository, release_commits
from sessions.changes.job_effects import recovered_checkout
from sessions.changes.writing import durable_transaction
from sessions.drafts.lifecycle import end_draft, remove_unused_pools
from sessions.models import Change, Draft, Task
from sessions.workspaces.workspaces import draft_tree_of

logger = logging.getLogger(__name__)


def mark_landed(draft: Draft, outcome: dict[str, Any], actor: audit.Actor) -> None:
    """Ends the draft, and moves its task to the checkout, where it can be undone. Call it in a transaction."""
    end_draft(draft, Draft.State.LANDED)
    draft.update(outcome=outcome, file_count=len(outcome["files"]))
    # The draft's own changes were made in its folder, which is about to go.
    Change.objects.filter(task_id=draft.task_id).exclude(id=outcome["change_id"] or "").delete()
    place = {"root": draft.source_root, "git_dir": draft.source_git_dir, "source_root": "", "source_git_dir": ""}
    Task.objects.filter(pk=draft.task_id).update(**place)
    result = outcome["commit"] or outcome["change_id"]
    detail = f"{draft.task.name}: {outcome['as']} {result}, {counted(len(outcome['files']), 'file')}"
    audit.record(
        actor=actor, tool="draft land", repository=draft.repository.name, named_paths=outcome["files"], detail=detail
    )


def finish_landing(draft: Draft, source: Checkout) -> None:
    """Completes the landing if it has passed its point of no return, and abandons it if not. It is safe to repeat.

    A branch has passed that point once its ref exists, and a commit once its files are recorded as a change.
    """
    landing = draft.landing
    assert landing
    owner = OwnerRepository(source)
    index = IndexUpdate(source, landing["id"])
    outcome = landing["outcome"]
    commit = outcome["commit"]
    has_files = bool(landing["id"]) and Change.is_committed(landing["id"])
    if has_files and index.holds_lock and owner.commit_at(landing["ref"]) == landing["old"]:
        with suppress(Refusal):
            owner.move_ref(landing["ref"], old=landing["old"], new=commit, reason=f"commit: land the draft {draft}")
    is_on_branch = bool(commit) and owner.contains(landing["ref"], commit)
    if is_on_branch and has_files and not index.holds_lock and owner.commit_at("HEAD") == commit:
        # The owner may have removed our lock after a crash. Their next commit would then take the work back.
        owner.catch_up_index(old=landing["old"], new=commit)
    if is_on_branch:
        index.finish()
    else:
        index.abandon()
    with durable_transaction():
        if is_on_branch:
            mark_landed(draft, outcome, audit.Actor(landing["via"]))
        elif has_files:
            # The owner removed our lock, or moved the branch, after the crash. The work is in their files.
            applied = {"as": "apply", "commit": None, "branch": None, "change_id": landing["id"]}
            mark_landed(draft, {**outcome, **applied}, audit.Actor(landing["via"]))
        else:
            draft.update(landing=None)


def free_landed(draft: Draft) -> None:
    """Frees the folder of a landed draft. The landing stands even if this fails, and clean-up tries again."""
    with suppress(OSError, Refusal):
        # The folder goes last, because clean-up looks for it.
        release_commits(draft.draft_location.source, draft.pk)
        draft_tree_of(draft).close()
        remove_unused_pools()


def recover_landing(draft: Draft) -> None:
    """Deals with the draft's interrupted landing, if it has one. If a landing is under way, this waits for it."""
    if not Draft.objects.filter(pk=draft.pk, landing__isnull=False).exists():
        return
    with recovered_checkout(draft.root), recovered_checkout(draft.source_root):
        draft.refresh_from_db()
        if draft.landing:
            finish_landing(draft, draft_tree_of(draft).source)
            if not draft.is_active:
                free_landed(draft)


def recover_landings() -> None:
    """Deals with every interrupted landing. Until then, one may be holding the owner's index.lock."""
    for draft in Draft.objects.filter(landing__isnull=False).select_related("task", "repository__policy"):
        try:
            recover_landing(draft)
        except (OSError, Refusal) as error:
            logger.info("The landing of the draft %s can't be recovered yet: %s", draft.pk, error)
