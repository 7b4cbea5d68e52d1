"""Every permission, which is also an OAuth scope, and the built-in roles."""

from django.db.models import TextChoices


class Permission(TextChoices):
    ROOTS_READ = "repository.roots.read", "List the root folders"
    CHECKOUT_LOCATE = "repository.checkout.locate", "Find checkouts"
    METADATA_READ = "repository.metadata.read", "See branches and change counts"
    FORGE_READ = "forge.status.read", "See pull request and CI state"
    STATUS_SUBSCRIBE = "status.subscribe", "Follow status live"
    APP_NAVIGATE = "app.navigate", "Show a repository in your admin"
    CONTENT_READ = "content.read", "Read files and history"
    CONTENT_WRITE = "content.write", "Change files, with a grant"
    EXEC_RUN = "exec.run", "Run commands, with a grant"


_DISCOVERY = (Permission.ROOTS_READ, Permission.CHECKOUT_LOCATE)
_METADATA = (*_DISCOVERY, Permission.METADATA_READ)
_FORGE = (*_METADATA, Permission.FORGE_READ, Permission.STATUS_SUBSCRIBE)
_READER = (*_FORGE, Permission.CONTENT_READ)

BUILT_IN_ROLES: dict[str, tuple[Permission, ...]] = {
    "discovery": _DISCOVERY,
    "metadata": _METADATA,
    "forge-status": _FORGE,
    "app-control": (*_FORGE, Permission.APP_NAVIGATE),
    "code-reader": _READER,
    "developer": (*_READER, Permission.CONTENT_WRITE, Permission.EXEC_RUN),
}

# Widest first: an approval preselects the first of these that the client's scopes cover.
READ_ONLY_ROLES = ("code-reader", "forge-status", "metadata", "discovery")
