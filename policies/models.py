from functools import cached_property
from typing import Any

from django.contrib.auth.models import Group
from django.db import models

from policies.rules.document import PolicyDocument
from policies.rules.presets import template_name


class Policy(models.Model):
    document = models.JSONField()
    digest = models.CharField(max_length=64)

    class Meta:
        verbose_name_plural = "policies"

    def __str__(self) -> str:
        return template_name(self.digest)

    @cached_property
    def parsed(self) -> PolicyDocument:
        return PolicyDocument.model_validate(self.document)


class Role(models.Model):
    """Kinds of action. A restricted role reaches only its root folders and the repositories given to its group."""

    name = models.SlugField(max_length=64, unique=True)
    built_in = models.BooleanField(default=False)
    permissions = models.JSONField(default=list)
    # Stored, not inferred: losing its last repository must not open a role to all of them.
    restricted = models.BooleanField(default=False)
    roots = models.JSONField(default=list, blank=True)
    group = models.OneToOneField(Group, on_delete=models.PROTECT)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name


class AccessSwitch(models.Model):
    """One row. Without it, access is off."""

    on = models.BooleanField(default=True)


class AuditEvent(models.Model):
    """Holds names, not foreign keys, so that a row outlives what it is about."""

    id = models.BigIntegerField(primary_key=True)
    time = models.DateTimeField(db_index=True)
    via = models.CharField(max_length=16)
    session_id = models.CharField(max_length=32, blank=True)
    session = models.CharField(max_length=100, blank=True)
    tool = models.CharField(max_length=64)
    repository = models.CharField(max_length=100, blank=True)
    paths = models.JSONField(default=list)
    outcome = models.CharField(max_length=32)
    detail = models.TextField(blank=True)
    duration_ms = models.IntegerField(default=0)
    seal = models.CharField(max_length=64)

    class Meta:
        ordering = ["-id"]
        indexes = [
            *(
                models.Index(fields=[column, "id"], name=f"audit_by_{column}")
                for column in ("session_id", "tool", "repository", "outcome")
            ),
            models.Index(fields=["id"], condition=~models.Q(outcome="ok"), name="audit_refusals"),
        ]

    def __str__(self) -> str:
        return f"{self.tool} by {self.who}"

    @property
    def who(self) -> str:
        return self.session or {"admin": "owner (admin)", "cli": "owner (CLI)"}.get(self.via, self.via)

    def as_json(self) -> dict[str, Any]:
        fields = ("via", "session", "session_id", "tool", "repository", "paths", "outcome", "detail", "duration_ms")
        return {"id": self.id, "time": self.time.isoformat(), **{name: getattr(self, name) for name in fields}}


class AuditPath(models.Model):
    """Indexes the rows by the paths in them."""

    pk = models.CompositePrimaryKey("event", "path")
    event = models.ForeignKey(AuditEvent, on_delete=models.DO_NOTHING, db_index=False, db_constraint=False)
    path = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["path", "event"], name="audit_by_path")]


class AuditChain(models.Model):
    """One row: both ends of the chain, sealed, so that cutting rows off either end shows."""

    start_id = models.BigIntegerField(default=0)
    start_seal = models.CharField(max_length=64, blank=True)
    last_id = models.BigIntegerField(default=0)
    last_seal = models.CharField(max_length=64, blank=True)
    seal = models.CharField(max_length=64, blank=True)
