"""Tells the owner what follows from registering several worktrees of one Git repository."""

from repos.models import Repository


def first_sibling(repository: Repository) -> Repository | None:
    """Returns the earliest registered other worktree of the same Git repository, or None if there is none."""
    others = Repository.objects.filter(common_dir=repository.common_dir).exclude(path=repository.path)
    return others.select_related("policy").order_by("id").first()


def describe_registration(repository: Repository) -> str:
    """Returns the message that tells the owner a checkout's registered name and policy.

    For a worktree of another registered repository, it also explains how their policies and roles relate.
    """
    sibling = first_sibling(repository)
    if sibling is None:
        return f"Registered {repository.name}, with the {repository.policy} policy."
    start = f"Registered {repository.name}, another worktree of {sibling.name},"
    if repository.policy.digest == sibling.policy.digest:
        sentences = [f"{start} with a copy of that repository's policy. From now on, edit each on its own."]
    else:
        sentences = [f"{start} with the {repository.policy} policy that you gave."]
        sentences.append(f"What the policy of {sibling.name} hides may be readable there, history included.")
    if not repository.enabled:
        sentences.append(f"It is disabled, as {sibling.name} is.")
    sentences.append(f"A role that names only {sibling.name} does not reach it; one limited to its folder does.")
    return " ".join(sentences)


def removal_warning(repository: Repository) -> str:
    """Returns a warning if the checkout would still be served as another repository's worktree once removed, or ""."""
    sibling = first_sibling(repository)
    if sibling is None:
        return ""
    return f"As a worktree of {sibling.name}, it comes under that repository's policy."
