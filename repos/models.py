from django.db import models
from guardian.models import GroupObjectPermissionBase

from policies.models import Policy
from repos.git.location import Location


class Repository(models.Model):
    name = models.CharField(max_length=100, unique=True)
    path = models.TextField(unique=True)
    # The path as the owner typed it, which may lead through links.
    given_path = models.TextField()
    git_dir = models.TextField()
    common_dir = models.TextField()
    policy = models.OneToOneField(Policy, on_delete=models.PROTECT)
    enabled = models.BooleanField(default=True)
    epoch = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(auto_now_add=True)
    # When an agent last asked for the admin to show it.
    shown_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["name"]
        verbose_name_plural = "repositories"

    def __str__(self) -> str:
        return self.name

    @property
    def location(self) -> Location:
        return Location(self.path, self.git_dir, self.common_dir)


class RepositoryPermission(GroupObjectPermissionBase):
    """With a real foreign key, a removed repository takes its permissions along, and no later one inherits them."""

    content_object = models.ForeignKey(Repository, on_delete=models.CASCADE)


class RootFolder(models.Model):
    """A folder that discovery scans. A profile is a named group of them."""

    path = models.TextField(unique=True)
    profile = models.CharField(max_length=64)

    class Meta:
        ordering = ["profile", "path"]

    def __str__(self) -> str:
        return self.path


class CheckoutStatus(models.Model):
    """What was last seen of one checkout, here and at its forge."""

    root = models.TextField(unique=True)
    git_dir = models.TextField()
    common_dir = models.TextField()
    local = models.JSONField(default=dict)
    forge = models.JSONField(default=dict)
    observed_at = models.DateTimeField(null=True)
    # When the last finished poll began.
    polled_at = models.DateTimeField(null=True)
    claimed_until = models.DateTimeField(null=True)
    failures = models.PositiveIntegerField(default=0)
    paused_until = models.DateTimeField(null=True)

    @property
    def location(self) -> Location:
        return Location(self.root, self.git_dir, self.common_dir)
