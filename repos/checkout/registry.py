"""Which checkouts are served, and under which policy."""

import os
import re
from functools import lru_cache

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import F
from django.utils import timezone

from policies import audit
from policies.base.paths import is_safe_name, is_within
from policies.base.text import quoted
from policies.models import Policy
from policies.refusal import Code, Refusal
from policies.rules import Rules
from policies.rules.document import PolicyDocument
from policies.rules.presets import READ_ONLY, template_name
from repos.checkout.checkout import Checkout
from repos.checkout.worktree import working_tree
from repos.git.location import Location, enclosing_checkout, locate, worktrees
from repos.git.program import Git
from repos.git.status import current_branch
from repos.models import Repository
from repos.system.wakeups import wake

_NAME = re.compile(r"\w[\w.+@-]{0,99}")


def checkout_at(path: str) -> Location:
    """The checkout whose root the owner named."""
    given = os.path.abspath(os.path.expanduser(path)) if is_safe_name(path) else ""
    if not path or not os.path.isdir(given):
        raise Refusal(Code.NOT_FOUND, f"{quoted(path)} is not a folder. Give the root of a Git checkout.")
    if (location := locate(given)) is None:
        around = enclosing_checkout(given)
        remedy = f"Give its root, {quoted(around.root)}." if around else "Give the root of one, or run git init there."
        problem = "is inside a Git checkout" if around else "is not a Git checkout"
        raise Refusal(Code.INVALID_ARGUMENT, f"{quoted(path)} {problem}. {remedy}")
    if is_within(location.root, str(settings.STATE_DIR)) or not is_safe_name(location.root):
        raise Refusal(Code.FORBIDDEN, f"{quoted(path)} can't be served. Move the checkout to another folder.")
    return location


def register(*, path: str, actor: audit.Actor, name: str = "", policy: PolicyDocument = READ_ONLY) -> Repository:
    location = checkout_at(path)
    working_tree(location).tracked()
    given_path = os.path.abspath(os.path.expanduser(path))
    if known := Repository.objects.filter(path=location.root).first():
        raise Refusal(Code.CONFLICT, f"{quoted(path)} is already registered, as {known.name}.")
    if not _NAME.fullmatch(name := name or _default_name(given_path)):
        raise Refusal(Code.INVALID_ARGUMENT, f"{quoted(name)} is no name. Use up to 100 letters, digits and . _ - + @.")
    try:
        with transaction.atomic():
            repository = Repository.objects.create(
                name=name,
                path=location.root,
                given_path=given_path,
                git_dir=location.git_dir,
                common_dir=location.common_dir,
                policy=Policy.objects.create(document=policy.as_json(), digest=policy.digest),
            )
            audit.record(actor=actor, tool="repo add", repository=name, detail=f"policy {repository.policy}")
            wake()
    except IntegrityError:
        raise Refusal(
            Code.CONFLICT, f"The name {name} is taken. Give another, or remove the one that has it."
        ) from None
    return repository


def ensure_registered(*, path: str, actor: audit.Actor) -> Repository:
    """Leaves a known checkout as it is, and finds a free name for a new one."""
    if known := Repository.objects.filter(path=checkout_at(path).root).first():
        return known
    taken = set(Repository.objects.values_list("name", flat=True))
    stem = _default_name(os.path.abspath(os.path.expanduser(path)))
    names = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 3)))
    return register(path=path, actor=actor, name=next(name for name in names if name not in taken))


def find_repository(name_or_path: str) -> Repository | None:
    """By name, or by a path in one of its worktrees."""
    repositories = Repository.objects.select_related("policy")
    if not is_safe_name(name_or_path):
        return None
    if found := repositories.filter(name=name_or_path).first():
        return found
    location = enclosing_checkout(os.path.expanduser(name_or_path)) if name_or_path.startswith(("/", "~")) else None
    if location is None or not is_safe_name(location.root + location.common_dir):
        return None
    sharing = repositories.filter(common_dir=location.common_dir)
    return repositories.filter(path=location.root).first() or sharing.order_by("id").first()


def get_repository(name_or_path: str) -> Repository:
    """For the owner, who may also give a relative path."""
    found = find_repository(name_or_path)
    if found is None and name_or_path and os.path.exists(name_or_path) and name_or_path.startswith("."):
        found = find_repository(os.path.abspath(name_or_path))
    if found is None:
        known = ", ".join(Repository.objects.values_list("name", flat=True)[:20]) or "none yet"
        raise Refusal(Code.NOT_FOUND, f"There is no repository {quoted(name_or_path)}. Registered: {known}.")
    return found


def find_worktree(repository: Repository, given: str) -> Location:
    """One of the repository's checkouts, by a path in it, its folder's name or its branch."""
    present = [each.location for each in worktrees(repository.location) if not each.missing]
    if given.startswith(("/", "~")) and is_safe_name(given):
        found = [each for each in present if each == enclosing_checkout(os.path.expanduser(given))]
    else:
        found = [each for each in present if os.path.basename(each.root) == given]
        found = found or [each for each in present if current_branch(Git(each)) == given]
    if len(found) != 1 or not is_safe_name(found[0].root) or _is_anothers(repository, found[0]):
        problem = f"{repository.name} has no worktree {quoted(given)}."
        raise Refusal(Code.NOT_FOUND, f"{problem} Give one's path, as repository_info lists it, or its branch.")
    return found[0]


@transaction.atomic
def set_enabled(*, repository: Repository, enabled: bool, actor: audit.Actor) -> None:
    Repository.objects.filter(pk=repository.pk, enabled=not enabled).update(enabled=enabled, epoch=F("epoch") + 1)
    audit.record(actor=actor, tool="repo enable" if enabled else "repo disable", repository=repository.name)
    wake()


@transaction.atomic
def set_policy(*, repository: Repository, policy: PolicyDocument, actor: audit.Actor) -> bool:
    """Whether its meaning changed, which ends the repository's workspaces."""
    stored = Policy.objects.filter(pk=repository.policy_id)
    changed = bool(stored.exclude(digest=policy.digest).update(digest=policy.digest))
    stored.update(document=policy.as_json())
    if changed:
        Repository.objects.filter(pk=repository.pk).update(epoch=F("epoch") + 1)
    detail = f"{template_name(policy.digest)}, digest {policy.digest[:16]}"
    audit.record(actor=actor, tool="policy set", repository=repository.name, detail=detail)
    wake()
    return changed


@transaction.atomic
def remove(*, repository: Repository, actor: audit.Actor) -> None:
    policy = repository.policy
    audit.record(actor=actor, tool="repo remove", repository=repository.name)
    repository.delete()
    policy.delete()
    wake()


def mark_used(repository: Repository) -> None:
    Repository.objects.filter(pk=repository.pk).update(last_used_at=timezone.now())


def open_checkout(repository: Repository, location: Location | None = None, *, scope: str = "") -> Checkout:
    """`location` is one of the repository's worktrees; by default the registered one."""
    location = location or repository.location
    location.verify()
    if _is_anothers(repository, location):
        raise Refusal(Code.FORBIDDEN, "This worktree is now registered on its own. Open it under its own name.")
    spellings = (repository.given_path,) if location.root == repository.path else ()
    rules = rules_for(repository.policy.parsed, location)
    return Checkout(working_tree(location), rules, scope=scope, spellings=spellings)


def rules_for(policy: PolicyDocument, location: Location) -> Rules:
    # Git's own folder can lie in the checkout under another name than .git.
    own = {str(settings.STATE_DIR), location.git_dir, location.common_dir} - {f"{location.root}/.git"}
    return _compiled(policy, tuple(sorted(p[len(location.root) + 1 :] for p in own if is_within(p, location.root))))


@lru_cache(maxsize=32)
def _compiled(policy: PolicyDocument, protected: tuple[str, ...]) -> Rules:
    return Rules(policy, protected=protected)


def _is_anothers(repository: Repository, location: Location) -> bool:
    """A worktree that is registered on its own has its own policy and switch."""
    return location.root != repository.path and Repository.objects.filter(path=location.root).exists()


def _default_name(path: str) -> str:
    return re.sub(r"[^\w.+@-]+", "-", os.path.basename(path)).lstrip(".+@-")[:90] or "repository"
