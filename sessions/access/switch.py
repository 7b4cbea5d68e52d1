"""The access switch, which shuts out every agent at once."""

from django.db import transaction

from policies import audit
from policies.models import AccessSwitch
from repos.system.wakeups import wake
from sessions.models import Approval


def access_is_on() -> bool:
    return AccessSwitch.objects.filter(on=True).exists()


@transaction.atomic
def set_access(*, on: bool, actor: audit.Actor) -> None:
    """Turns access on or off for all agents. Turning it off cancels waiting requests, but revokes nothing."""
    AccessSwitch.objects.update_or_create(pk=1, defaults={"on": on})
    if not on:
        Approval.objects.waiting().update(decision=Approval.Decision.CANCELLED, decided_via=actor.via)
    audit.record(actor=actor, tool="access on" if on else "access off")
    wake()
