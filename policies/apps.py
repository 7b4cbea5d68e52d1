from typing import Any

from django.apps import AppConfig
from django.db import transaction
from django.db.models.signals import post_migrate


class PoliciesConfig(AppConfig):
    name = "policies"

    def ready(self) -> None:
        post_migrate.connect(_create_initial_rows, sender=self)


def _create_initial_rows(**_: Any) -> None:
    # Django imports this module before models can be imported.
    from policies.audit.chain import start_chain
    from policies.models import AccessSwitch
    from policies.roles import install_built_in_roles

    with transaction.atomic():
        install_built_in_roles()
        start_chain()
        AccessSwitch.objects.get_or_create(pk=1)
