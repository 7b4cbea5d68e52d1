"""Who may open a draft: reserving its name for a grant, and standing allowances."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from policies import audit
from policies.base.text import one_line
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.drafts.state import new_draft_location
from repos.git.location import Location
from repos.models import Repository
from repos.system.wakeups import wake
from sessions.authority.check import Authority, find_denial
from sessions.models import Allowance, Draft, Grant, Session, Task
from sessions.models.ids import new_id
from sessions.workspaces import grants, tasks

ALLOWANCE_TTL_S = 7 * 24 * 3600
MAX_ALLOWANCE_TTL_S = 365 * 24 * 3600


def unfinished_draft(repository: Repository, name: str) -> Draft | None:
    drafts = Draft.objects.select_related("task__repository__policy", "repository__policy", "session")
    return drafts.filter(repository=repository, task__name=one_line(name), task__finished_at=None).first()


def require_room_for_draft(repository: Repository, name: str) -> None:
    """Raises a Refusal if a task that is not a draft has this name, or the policy's limit on drafts is reached."""
    if Task.objects.filter(repository=repository, name=name, finished_at=None, source_root="").exists():
        raise Refusal(Code.CONFLICT, f"The task {name} works in the checkout itself. Choose another name for a draft.")
    limit = repository.policy.parsed.limits.drafts
    if Draft.objects.active().filter(repository=repository).count() >= limit:
        remedy = "Ask the owner to land or discard one, or to raise limits.drafts in the policy."
        raise Refusal(Code.BUSY, f"{repository.name} has {limit} open drafts. {remedy}")


@transaction.atomic
def reserve_draft(*, repository: Repository, name: str, source: Location) -> Draft:
    """Returns the unfinished draft of this name. If there is none, creates one that has no files yet."""
    if draft := unfinished_draft(repository, tasks.check_name(name)):
        return draft
    require_room_for_draft(repository, name)
    draft_id = new_id()
    location = new_draft_location(draft_id, source)
    place = {"repository": repository, "root": location.root, "git_dir": location.git_dir}
    place |= {"source_root": source.root, "source_git_dir": source.git_dir}
    return Draft.objects.create(id=draft_id, task=Task.objects.create(name=name, **place), **place)


@transaction.atomic
def issue_draft_grant(
    *, repository: Repository, name: str, actor: audit.Actor, powers: grants.Powers, ttl_s: int = grants.DEFAULT_TTL_S
) -> tuple[Grant, str]:
    """Creates a grant for the draft of this name, reserving the draft if it is new. Returns the grant and its token."""
    draft = reserve_draft(repository=repository, name=name, source=repository.location)
    return grants.issue_grant(task=draft.task, actor=actor, powers=powers, ttl_s=ttl_s)


def find_allowance(session: Session, repository: Repository) -> Allowance | None:
    return Allowance.objects.in_force().filter(session=session, repository=repository).first()


@transaction.atomic
def allow_drafts(
    *,
    session: Session,
    repository: Repository,
    actor: audit.Actor,
    powers: grants.Powers = grants.WRITE_ONLY,
    ttl_s: int = ALLOWANCE_TTL_S,
) -> Allowance:
    """Lets the session open drafts in the repository without asking. Refuses if the session could not use that.

    It replaces any earlier allowance, and ends the workspaces that had more powers under it than this one gives.
    """
    if not 0 < ttl_s <= MAX_ALLOWANCE_TTL_S:
        raise Refusal(Code.INVALID_ARGUMENT, "An allowance lasts from one second to a year.")
    session = Session.objects.select_related("role").get(pk=session.pk)
    repository = Repository.objects.get(pk=repository.pk)
    permission = Permission.EXEC_RUN if powers.exec else Permission.CONTENT_WRITE
    for needed in {Permission.CONTENT_WRITE, permission}:
        if denial := find_denial(Authority.of(session, access_on=True), needed, repository=repository):
            raise Refusal(Code.FORBIDDEN, f"{session.name} could not use an allowance. {denial.reason}")
    earlier = Allowance.objects.filter(session=session, repository=repository, revoked_at=None)
    # Workspaces that had more than the new allowance gives must not keep it.
    for grant in Grant.objects.filter(allowance__in=earlier, revoked_at=None):
        if (grant.exec and not powers.exec) or (grant.history and not powers.history):
            grants.revoke_grant(grant=grant, actor=actor)
    earlier.update(revoked_at=timezone.now())
    allowance = Allowance.objects.create(
        session=session,
        repository=repository,
        repository_epoch=repository.epoch,
        exec=powers.exec,
        history=powers.history,
        expires_at=timezone.now() + timedelta(seconds=ttl_s),
    )
    extras = [name for name, is_given in (("commands", powers.exec), ("history", powers.history)) if is_given]
    detail = f"{session.id} {session.name}: {', '.join(['drafts', *extras])}, for {ttl_s:,} s"
    audit.record(actor=actor, tool="draft allow", repository=repository.name, detail=detail)
    wake()
    return allowance


@transaction.atomic
def disallow_drafts(*, session: Session, repository: Repository, actor: audit.Actor) -> bool:
    """Ends the session's allowance, and the workspaces opened under it. Returns whether one was in force."""
    was_in_force = find_allowance(session, repository) is not None
    allowances = Allowance.objects.filter(session=session, repository=repository)
    for grant in Grant.objects.filter(allowance__in=allowances, revoked_at=None, workspace__closed_at=None):
        grants.revoke_grant(grant=grant, actor=actor)
    allowances.filter(revoked_at=None).update(revoked_at=timezone.now())
    audit.record(actor=actor, tool="draft disallow", repository=repository.name, detail=f"{session.id} {session.name}")
    wake()
    return was_in_force


@transaction.atomic
def grant_from_allowance(allowance: Allowance, task: Task) -> Grant:
    """Issues the grant with which the allowance's session opens one workspace, in a draft or a scratch tree."""
    powers = grants.Powers(exec=allowance.exec, history=allowance.history)
    grant, _ = grants.issue_grant(task=task, actor=audit.SYSTEM, powers=powers, session=allowance.session)
    grant.allowance = allowance
    grant.save(update_fields=["allowance"])
    return grant
