"""Single-use links that sign a browser in to the admin.

The owner has no password: whoever can run the commands can make a link.
"""

from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from policies import audit
from policies.base.signing import new_token, token_hash
from repomcp_site.models import SignInLink

LINK_LIFETIME = timedelta(minutes=15)


@transaction.atomic
def new_sign_in_link(*, admin_port: int, actor: audit.Actor) -> str:
    """Creates a single-use link that signs a browser in to the admin, and returns its URL.

    Also records that in the audit log, and deletes the links that have expired.
    """
    token = new_token("o")
    now = timezone.now()
    SignInLink.objects.filter(expires_at__lt=now).delete()
    SignInLink.objects.create(token_hash=token_hash(token), expires_at=now + LINK_LIFETIME)
    audit.record(actor=actor, tool="admin link")
    return f"http://127.0.0.1:{admin_port}/{settings.ADMIN_PATH}/sign-in/{token}/"


@transaction.atomic
def redeem_sign_in_link(token: str) -> User | None:
    """Uses up the link, records the sign-in in the audit log, and returns the owner's user, created on first use.

    Returns None if the link is unknown, used or expired.
    """
    deleted, _ = SignInLink.objects.filter(token_hash=token_hash(token), expires_at__gt=timezone.now()).delete()
    if not deleted:
        return None
    audit.record(actor=audit.ADMIN, tool="admin sign-in")
    # Django treats a password that starts with "!" as unusable.
    defaults = {"is_staff": True, "is_superuser": True, "password": "!"}
    owner, _ = User.objects.get_or_create(username="owner", defaults=defaults)
    return owner
