from typing import Any

from django.db import models

from sessions.models.ids import new_id
from sessions.models.work import Task, Workspace


class Cursor(models.Model):
    """A call and how far it got. It holds no content: reading on runs the call again."""

    id = models.CharField(primary_key=True, max_length=16)
    workspace = models.ForeignKey(Workspace, on_delete=models.CASCADE)
    call = models.TextField()
    expires_at = models.DateTimeField(db_index=True)


class Replay(models.Model):
    """The outcome of a request, for when it is sent again."""

    workspace = models.ForeignKey(Workspace, on_delete=models.CASCADE)
    request_hash = models.CharField(max_length=64)
    arguments_digest = models.CharField(max_length=64)
    outcome = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "request_hash"], name="one_outcome_a_request")]


class Change(models.Model):
    """One batch as it was applied. The bytes on both sides are in the journal, under their hashes."""

    class Kind(models.TextChoices):
        EDIT = "edit"
        JOB = "job"
        UNDO = "undo"

    sequence = models.BigAutoField(primary_key=True)
    id = models.CharField(max_length=12, unique=True, default=new_id)
    task = models.ForeignKey(Task, on_delete=models.CASCADE)
    workspace = models.ForeignKey(Workspace, null=True, blank=True, on_delete=models.SET_NULL)
    kind = models.CharField(max_length=8, choices=Kind)
    author = models.CharField(max_length=100)
    steps = models.JSONField()
    created_folders = models.JSONField(default=list)
    undone = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-sequence"]

    def __str__(self) -> str:
        return self.id

    @classmethod
    def is_committed(cls, change_id: str) -> bool:
        return cls.objects.filter(id=change_id).exists()


class Report(models.Model):
    """What a model said when it finished. Never changed."""

    workspace = models.OneToOneField(Workspace, on_delete=models.CASCADE)
    task = models.ForeignKey(Task, null=True, blank=True, on_delete=models.SET_NULL)
    outcome = models.CharField(max_length=16)
    summary = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.outcome}, by {self.workspace.session}"

    def as_json(self) -> dict[str, Any]:
        workspace = self.workspace
        return {
            "id": self.pk,
            "outcome": self.outcome,
            "summary_markdown": self.summary,
            "session": workspace.session.name,
            "mode": workspace.mode,
            "base": workspace.base or None,
            "head": workspace.head or None,
            "created_at": self.created_at,
        }
