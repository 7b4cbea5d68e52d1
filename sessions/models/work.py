from typing import Any, Self

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from repos.git.location import Location
from repos.models import Repository
from sessions.models.clients import Session
from sessions.models.ids import new_id


class InCheckout(models.Model):
    """Belongs to one worktree of a repository."""

    repository = models.ForeignKey(Repository, on_delete=models.CASCADE)
    root = models.TextField()
    git_dir = models.TextField()

    class Meta:
        abstract = True

    @property
    def location(self) -> Location:
        return Location(self.root, self.git_dir, self.repository.common_dir)


class Task(InCheckout):
    class Phase(models.TextChoices):
        CODING = "coding"
        REVIEW = "review"

    name = models.CharField(max_length=100)
    # Empty for a detached HEAD.
    branch = models.TextField(blank=True)
    phase = models.CharField(max_length=8, choices=Phase, default=Phase.CODING)
    epoch = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["root"], condition=Q(finished_at=None), name="one_task_a_checkout"),
            models.UniqueConstraint(fields=["repository", "name"], condition=Q(finished_at=None), name="task_names"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def state(self) -> str:
        return "finished" if self.finished_at else self.phase

    def as_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in ("name", "phase", "state", "epoch", "created_at")}
        return {**fields, "repository": self.repository.name, "branch": self.branch or None, "path": self.root}


class GrantQuerySet(models.QuerySet["Grant"]):
    def usable(self) -> Self:
        current = Q(task_epoch=F("task__epoch"), repository_epoch=F("task__repository__epoch"))
        return self.filter(current, used_at=None, revoked_at=None, expires_at__gt=timezone.now())


class Grant(models.Model):
    """Opens one code workspace: for whoever holds its token, or for its session or request id."""

    id = models.CharField(primary_key=True, max_length=12, default=new_id)
    task = models.ForeignKey(Task, on_delete=models.CASCADE)
    token_hash = models.CharField(max_length=64, db_index=True, blank=True)
    session = models.ForeignKey(Session, null=True, blank=True, on_delete=models.CASCADE)
    request_hash = models.CharField(max_length=64, db_index=True, blank=True)
    task_epoch = models.PositiveIntegerField()
    repository_epoch = models.PositiveIntegerField()
    exec = models.BooleanField(default=False)
    network = models.BooleanField(default=False)
    sandbox = models.BooleanField(default=True)
    issued_via = models.CharField(max_length=16)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
    used_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)

    objects = GrantQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]
        constraints = [
            models.CheckConstraint(name="host_shell_needs_exec", condition=Q(exec=True) | Q(sandbox=True)),
        ]

    def __str__(self) -> str:
        return self.id

    @property
    def state(self) -> str:
        if self.revoked_at or self.used_at:
            return "revoked" if self.revoked_at else "used"
        if (self.task_epoch, self.repository_epoch) != (self.task.epoch, self.task.repository.epoch):
            return "void"
        return "expired" if self.expires_at <= timezone.now() else "ready"

    @property
    def powers(self) -> str:
        held = {"write": True, "exec": self.exec, "network": self.network, "no sandbox": not self.sandbox}
        return ", ".join(name for name, has in held.items() if has)

    def as_json(self) -> dict[str, Any]:
        fields = {
            name: getattr(self, name) for name in ("id", "state", "exec", "network", "sandbox", "powers", "expires_at")
        }
        return {**fields, "repository": self.task.repository.name, "task": self.task.name}


class WorkspaceQuerySet(models.QuerySet["Workspace"]):
    def live(self) -> Self:
        now = timezone.now()
        return self.filter(
            Q(task=None) | Q(task_epoch=F("task__epoch")),
            Q(session__expires_at=None) | Q(session__expires_at__gt=now),
            repository_epoch=F("repository__epoch"),
            closed_at=None,
            expires_at__gt=now,
        )

    def writer_in(self, root: str) -> "Workspace | None":
        return self.live().filter(root=root, mode=Workspace.Mode.CODE).first()


class Workspace(InCheckout):
    class Mode(models.TextChoices):
        INSPECT = "inspect"
        REVIEW = "review"
        CODE = "code"

    id = models.CharField(primary_key=True, max_length=12, default=new_id)
    session = models.ForeignKey(Session, on_delete=models.CASCADE)
    mode = models.CharField(max_length=8, choices=Mode)
    task = models.ForeignKey(Task, null=True, blank=True, on_delete=models.CASCADE)
    grant = models.OneToOneField(Grant, null=True, blank=True, on_delete=models.CASCADE)
    task_epoch = models.PositiveIntegerField(default=0)
    repository_epoch = models.PositiveIntegerField()
    policy_digest = models.CharField(max_length=64)
    scope = models.TextField(blank=True)
    # A pinned review's commits, and the refs that named them. Its diff starts at `fork`.
    base = models.CharField(max_length=64, blank=True)
    fork = models.CharField(max_length=64, blank=True)
    head = models.CharField(max_length=64, blank=True)
    pinned_refs = models.JSONField(default=dict)
    request_hash = models.CharField(max_length=64, db_index=True, blank=True)
    arguments_digest = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(db_index=True)
    closed_at = models.DateTimeField(null=True, blank=True)
    closed_as = models.CharField(max_length=16, blank=True)

    objects = WorkspaceQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]
        constraints = [
            models.UniqueConstraint(fields=["root"], condition=Q(mode="code", closed_at=None), name="one_writer"),
            models.CheckConstraint(name="code_needs_grant", condition=~Q(mode="code") | Q(grant__isnull=False)),
        ]

    def __str__(self) -> str:
        return self.id

    @property
    def state(self) -> str:
        if self.closed_at:
            return self.closed_as
        if self.repository_epoch != self.repository.epoch or (self.task and self.task_epoch != self.task.epoch):
            return "void"
        return "expired" if self.expires_at <= timezone.now() else "open"

    def as_json(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in ("id", "state", "mode", "scope", "created_at", "expires_at")}
        names = {"session": self.session.name, "repository": self.repository.name, "path": self.root}
        return {**fields, **names, "task": self.task.name if self.task else None}
