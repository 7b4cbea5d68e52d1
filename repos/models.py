from django.db import models
from guardian.models import GroupObjectPermissionBase

from policies.models import Policy
from repos.location import Location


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
