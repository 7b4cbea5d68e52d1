"""Approves a client's sign-in and its drafts in one step, so that its first job needs no second answer."""

from collections.abc import Sequence

from django.db import transaction

from policies import audit
from policies.roles import get_role
from policies.rules.presets import template_name, with_write_access
from repos.checkout import registry
from repos.models import Repository
from sessions.access import approvals
from sessions.models import Approval, Session
from sessions.workspaces.draft_access import allow_drafts
from sessions.workspaces.grants import Powers

# The owner must be able to read every name beside the button.
_MAX_REPOSITORIES = 10


def repositories_for_drafts(approval: Approval) -> list[Repository]:
    """Returns the repositories that one click would open to the client's drafts, or none if it can't be offered.

    A repository that the owner made read-only on purpose is not among them.
    """
    if get_role("developer") not in approvals.offered_roles(approval):
        return []
    enabled = Repository.objects.filter(enabled=True).select_related("policy").order_by("name")
    found = [repository for repository in enabled if is_writable(repository) or _has_default_policy(repository)]
    return found if len(found) <= _MAX_REPOSITORIES else []


def _has_default_policy(repository: Repository) -> bool:
    """Any change of policy raises the epoch, so this is false if the owner took writing away again."""
    return repository.epoch == 1 and template_name(repository.policy.digest) == "read-only"


def is_writable(repository: Repository) -> bool:
    return bool(repository.policy.parsed.write.include)


@transaction.atomic
def approve_with_drafts(*, approval: Approval, repositories: Sequence[Repository], actor: audit.Actor) -> Session:
    """Approves a sign-in as a developer, with an allowance for drafts and commands in each of the repositories.

    A read-only policy among them becomes the coding template.
    """
    session = approvals.approve_sign_in(approval=approval, role=get_role("developer"), actor=actor)
    for repository in repositories:
        if not is_writable(repository):
            registry.set_policy(repository=repository, policy=with_write_access(repository.policy.parsed), actor=actor)
        allow_drafts(session=session, repository=repository, powers=Powers(exec=True), actor=actor)
    return session
