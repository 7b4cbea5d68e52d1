"""Drafts, the owner's comments on them, and standing allowances to open them."""

from typing import Any, Self

from django.db import models
from django.db.models import F
from django.utils import timezone

from repos.git.location import DraftLocation
from repos.models import Repository
from sessions.models.clients import Session
from sessions.models.ids import new_id
from sessions.models.work import InCheckout, Task


class DraftQuerySet(models.QuerySet["Draft"]):
    def opened(self) -> Self:
        """Selects the drafts that a model has opened at some time, leaving out those that are only a reserved name."""
        return self.exclude(state=Draft.State.RESERVED)

    def active(self) -> Self:
        return self.filter(state__in=(Draft.State.WORKING, Draft.State.READY))

    def ready(self) -> Self:
        """Selects the drafts that wait for the owner, the latest first."""
        return self.filter(state=Draft.State.READY).order_by("-ready_at")


class Draft(InCheckout):
    """A task with a private working tree. Its content is in its store; see repos.drafts."""

    class State(models.TextChoices):
        RESERVED = "reserved"
        WORKING = "working"
        READY = "ready"
        LANDED = "landed"
        DISCARDED = "discarded"

    id = models.CharField(primary_key=True, max_length=12, default=new_id)
    task = models.OneToOneField(Task, on_delete=models.CASCADE)
    # The session that opened it last. Any other needs the owner's approval.
    session = models.ForeignKey(Session, null=True, blank=True, on_delete=models.SET_NULL)
    state = models.CharField(max_length=10, choices=State, default=State.RESERVED, db_index=True)
    # The ref that it started from, or "" if it started from the checkout as it was.
    base_ref = models.TextField(blank=True)
    # The branch that it started from, if any, which is the base of its pull request.
    source_branch = models.TextField(blank=True)
    # What the model gave to finish, and the number of files that were changed then.
    summary = models.TextField(blank=True)
    commit_message = models.TextField(blank=True)
    file_count = models.PositiveIntegerField(default=0)
    # The base and the tree that the owner last reviewed.
    seen_base = models.CharField(max_length=64, blank=True)
    seen_tree = models.CharField(max_length=64, blank=True)
    # Describes a landing that is under way, so that it can be finished or abandoned after a crash.
    landing = models.JSONField(null=True, blank=True)
    # How it landed: as, files, commit, branch, change_id, and what sessions.drafts.publishing adds, such as url.
    outcome = models.JSONField(default=dict)
    created_at = models.DateTimeField(auto_now_add=True)
    ready_at = models.DateTimeField(null=True, blank=True)
    ended_at = models.DateTimeField(null=True, blank=True)

    objects = DraftQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return self.task.name

    @property
    def draft_location(self) -> DraftLocation:
        location = self.location
        assert isinstance(location, DraftLocation)
        return location

    @property
    def is_active(self) -> bool:
        return self.state in (self.State.WORKING, self.State.READY)

    def update(self, **values: Any) -> None:
        Draft.objects.filter(pk=self.pk).update(**values)
        for name, value in values.items():
            setattr(self, name, value)


class DraftComment(models.Model):
    """The owner's remark on a draft, or on one line of it."""

    draft = models.ForeignKey(Draft, on_delete=models.CASCADE, related_name="comments")
    path = models.TextField(blank=True)
    # In the draft's version of the file, at `tree`.
    line = models.PositiveIntegerField(null=True, blank=True)
    text = models.TextField()
    tree = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    # Until it is sent, a comment is part of a batch that the owner is still writing.
    sent_at = models.DateTimeField(null=True, blank=True)
    # When a result carried it to the model.
    delivered_at = models.DateTimeField(null=True, blank=True)
    # When the model next finished after that.
    answered_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["id"]

    def as_json(self) -> dict[str, Any]:
        return {"path": self.path or None, "line": self.line, "text": self.text}

    def as_note(self) -> str:
        """Returns the comment as note lines of a text result, so that no line of it can pass for file content."""
        place = f"{self.path}:{self.line}" if self.line else self.path or "this draft"
        return f"-- the owner comments on {place}: " + self.text.replace("\n", "\n-- ")


class AllowanceQuerySet(models.QuerySet["Allowance"]):
    def in_force(self) -> Self:
        return self.filter(revoked_at=None, expires_at__gt=timezone.now(), repository_epoch=F("repository__epoch"))


class Allowance(models.Model):
    """The owner's standing permission for one session to open drafts in one repository without asking.

    It ends when it expires or is revoked, or when the repository's epoch is raised, as by a change of policy.
    """

    session = models.ForeignKey(Session, on_delete=models.CASCADE)
    repository = models.ForeignKey(Repository, on_delete=models.CASCADE)
    repository_epoch = models.PositiveIntegerField()
    exec = models.BooleanField(default=False)
    history = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True, blank=True)

    objects = AllowanceQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]

    def as_json(self) -> dict[str, Any]:
        names = {"session": self.session_id, "repository": self.repository.name}
        return {**names, "exec": self.exec, "history": self.history, "expires_at": self.expires_at}
