"""Reviews that run commands. Each works in a scratch tree: a private copy of the reviewed commit.

The tree belongs to a task of its own, which has no Draft row, so there is no way to land it.
"""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from policies.rules.permissions import Permission
from repos.checkout import Checkout
from repos.drafts.scratch import Pins, build_scratch_tree, remove_scratch_tree
from repos.drafts.state import new_draft_location
from repos.git.location import DraftLocation, Location
from repos.models import Repository
from sessions.callers import Caller
from sessions.models import Change, Grant, Job, Task, Workspace
from sessions.models.ids import new_id
from sessions.workspaces.draft_access import find_allowance, grant_from_allowance
from sessions.workspaces.workspaces import draft_tree_of


def reserve_scratch_task(repository: Repository, source: Location) -> Task:
    """Creates the task of a scratch tree that has no files yet."""
    tree_id = new_id()
    location = new_draft_location(tree_id, source)
    place = {"root": location.root, "git_dir": location.git_dir}
    place |= {"source_root": source.root, "source_git_dir": source.git_dir}
    return Task.objects.create(repository=repository, name=f"review-{tree_id}", is_scratch=True, **place)


@transaction.atomic
def scratch_grant_from_allowance(caller: Caller, repository: Repository, source: Location) -> Grant | None:
    """Reserves a scratch tree and issues its grant, if the session may run commands in drafts there without asking.

    Past the policy's limit on drafts it returns None, so that an allowance can't fill the disk with trees.
    """
    allowance = find_allowance(caller.session, repository)
    may_run = {Permission.CONTENT_WRITE, Permission.EXEC_RUN}.issubset(caller.permissions)
    if not (allowance and allowance.exec and may_run):
        return None
    if open_scratch_tasks().filter(repository=repository).count() >= repository.policy.parsed.limits.drafts:
        return None
    return grant_from_allowance(allowance, reserve_scratch_task(repository, source))


def fill_scratch_tree(task: Task, review: Workspace) -> Pins:
    """Gives the task's tree the content that an unsaved, read-only review would see. Returns the commits to pin."""
    pins = Pins(review.base, review.fork, review.head, review.pinned_refs)
    return build_scratch_tree(draft_tree_of(task), pins, draft_tree_of(review) if review.source_root else None)


def reviewed_draft(workspace: Workspace) -> Checkout | None:
    """Returns the draft as it is now, if the workspace is a review of one in a scratch tree."""
    subject = workspace.subject if workspace.in_scratch_tree else None
    return draft_tree_of(subject).checkout() if subject and subject.source_root else None


def open_scratch_tasks() -> QuerySet[Task]:
    return Task.objects.filter(is_scratch=True, finished_at=None).select_related("repository__policy")


def remove_ended_scratch_trees() -> int:
    """Removes each scratch tree whose workspace and jobs have ended, or whose grant can no longer open one.

    Returns how many.
    """
    ended = (
        open_scratch_tasks()
        .exclude(workspace__in=Workspace.objects.live())
        .exclude(grant__in=Grant.objects.usable())
        .exclude(workspace__job__in=Job.objects.active())
    )
    for task in ended:
        remove_scratch_task(task)
    return len(ended)


def remove_scratch_task(task: Task) -> None:
    """Removes the task's tree, and the record of its changes, which nothing can undo any more."""
    location = task.location
    assert isinstance(location, DraftLocation)
    remove_scratch_tree(location)
    with transaction.atomic():
        Change.objects.filter(task=task).delete()
        Task.objects.filter(pk=task.pk).update(finished_at=timezone.now())
