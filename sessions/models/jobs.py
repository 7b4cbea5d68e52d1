from typing import Self

from django.db import models
from django.db.models import Q

from policies.rules.masking import mask
from sessions.models.ids import new_id
from sessions.models.work import Workspace

_ACTIVE = ("queued", "running")


class JobQuerySet(models.QuerySet["Job"]):
    def active(self) -> Self:
        return self.filter(state__in=_ACTIVE)


class Job(models.Model):
    class Kind(models.TextChoices):
        EXEC = "exec", "Command"
        VERIFY = "verify", "Checks"
        ISOLATED = "isolated", "Checks on a trial change"
        AFTER_RUN = "run", "Checks after a run"

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        EXITED = "exited"
        CANCELLED = "cancelled"
        TIMED_OUT = "timed_out"
        FAILED = "failed"
        LOST = "lost"

    id = models.CharField(primary_key=True, max_length=12, default=new_id)
    workspace = models.ForeignKey(Workspace, on_delete=models.CASCADE)
    kind = models.CharField(max_length=8, choices=Kind)
    # Each has an id, a command and a cwd.
    commands = models.JSONField()
    in_copy = models.BooleanField(default=False)
    # A trial change: its steps for the copy, and its diff for the result.
    trial = models.JSONField(default=dict)
    background = models.BooleanField(default=False)
    timeout_s = models.PositiveIntegerField()
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    cancel_requested = models.BooleanField(default=False)
    exit_code = models.IntegerField(null=True, blank=True)
    reason = models.TextField(blank=True)
    steps = models.JSONField(default=list)
    effects = models.JSONField(default=dict)
    # The checkout as it was at the start, and the last change that had been made by then.
    baseline = models.CharField(max_length=64, blank=True)
    after_change = models.BigIntegerField(default=0)
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)
    ended_at = models.DateTimeField(null=True, blank=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]
        constraints = [
            models.UniqueConstraint(
                fields=["workspace"], condition=Q(background=False, state__in=_ACTIVE), name="one_foreground_job"
            )
        ]

    def __str__(self) -> str:
        return self.summary[:80]

    @property
    def is_active(self) -> bool:
        return self.state in _ACTIVE

    @property
    def summary(self) -> str:
        if self.kind == self.Kind.EXEC:
            return mask(self.commands[0]["command"])
        return f"{self.get_kind_display()}: {', '.join(each['id'] for each in self.commands)}"
