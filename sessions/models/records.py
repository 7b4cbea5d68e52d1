"""What work in a workspace leaves behind: cursors, outcomes, changes and reports."""

from typing import Any

from django.db import models

from policies.base.paths import parents
from policies.base.text import counted
from sessions.models.ids import new_id
from sessions.models.jobs import Job
from sessions.models.work import Task, Workspace


class Cursor(models.Model):
    """A saved tool call and the position of its next page. It holds no content: read_more runs the call again."""

    id = models.CharField(primary_key=True, max_length=16)
    workspace = models.ForeignKey(Workspace, on_delete=models.CASCADE)
    call = models.TextField()
    expires_at = models.DateTimeField(db_index=True)


class Replay(models.Model):
    """The stored outcome of a request, which is returned if the request is sent again."""

    workspace = models.ForeignKey(Workspace, on_delete=models.CASCADE)
    request_hash = models.CharField(max_length=64)
    arguments_digest = models.CharField(max_length=64)
    outcome = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "request_hash"], name="one_outcome_a_request")]


class JobTiming(models.TextChoices):
    """Whether a file changed during a foreground or a background job.

    The longer a job runs unattended, the likelier it is that the owner saved the file, and not the job.
    """

    FOREGROUND = "foreground"
    BACKGROUND = "background"


class Change(models.Model):
    """One applied batch of file changes. The journal holds the content before and after, under its hash."""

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
    removed_folders = models.JSONField(default=list)
    # The job that was running when this change was found.
    job = models.ForeignKey(Job, null=True, blank=True, on_delete=models.SET_NULL)
    # For each path that changed during a job, a JobTiming. Such a change may really be the owner's own save.
    # An undo, and the restoring of an undo, inherit these from the changes that they revert.
    job_paths = models.JSONField(default=dict)
    # The ids of the changes that this one reverts.
    reverts = models.JSONField(default=list)
    undone = models.BooleanField(default=False)
    # The paths that have been undone, while others have not.
    undone_paths = models.JSONField(default=list)
    # Set when a model undoes a job, until the owner has restored the files or dismissed the notice.
    needs_attention = models.BooleanField(default=False, db_index=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-sequence"]

    def __str__(self) -> str:
        return self.id

    @property
    def paths(self) -> list[str]:
        """The changed files' paths, then those of the empty folders created or removed, which end in a slash."""
        files = [step["path"] for step in self.steps]
        folders = {*self.created_folders, *self.removed_folders}
        not_empty = {parent for path in (*files, *folders) for parent in parents(path)}
        return [*files, *(f"{folder}/" for folder in sorted(folders - not_empty))]

    @property
    def standing_paths(self) -> list[str]:
        """The paths that have not been undone."""
        undone = set(self.undone_paths)
        return [] if self.undone else [path for path in self.paths if path not in undone]

    def save_applied(self, steps: list[dict[str, Any]], created: list[str], removed: list[str]) -> None:
        """Saves the change with the steps that were applied, and the folders that they created and removed."""
        self.steps = steps
        self.created_folders = created
        self.removed_folders = removed
        self.save()

    @classmethod
    def is_committed(cls, change_id: str) -> bool:
        return cls.objects.filter(id=change_id).exists()


class Report(models.Model):
    """The final report that a model gave to `finish`, one for each workspace. Only a draft's can be replaced."""

    workspace = models.OneToOneField(Workspace, on_delete=models.CASCADE)
    task = models.ForeignKey(Task, null=True, blank=True, on_delete=models.SET_NULL)
    outcome = models.CharField(max_length=16)
    summary = models.TextField()
    # The changed files that a review could not see. NULL in another mode, and if they were not counted.
    hidden_by_policy = models.PositiveIntegerField(null=True, blank=True)
    outside_scope = models.PositiveIntegerField(null=True, blank=True)
    # A list of {path, line, severity, text}.
    findings = models.JSONField(default=list)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.verdict}, by {self.workspace.session}"

    @property
    def caveat(self) -> str:
        """What a review could not see, or "" if it could see every changed file."""
        workspace = self.workspace
        if workspace.mode != Workspace.Mode.REVIEW:
            return ""
        if self.hidden_by_policy is None:
            scope = f"only {workspace.scope} was in scope, and " if workspace.scope else ""
            return f"{scope}hidden files were not counted"
        causes = []
        if self.outside_scope:
            causes.append(f"{counted(self.outside_scope, 'changed file')} outside the scope {workspace.scope}")
        if self.hidden_by_policy:
            causes.append(f"{counted(self.hidden_by_policy, 'changed file')} hidden by the policy")
        return f"not reviewed: {' and '.join(causes)}" if causes else ""

    @property
    def verdict(self) -> str:
        """The outcome, with the caveat if there is one."""
        return f"{self.outcome} ({self.caveat})" if self.caveat else self.outcome

    def as_json(self) -> dict[str, Any]:
        workspace = self.workspace
        return {
            "id": self.pk,
            "outcome": self.outcome,
            "summary_markdown": self.summary,
            "findings": self.findings,
            "session": workspace.session.name,
            "mode": workspace.mode,
            "base": workspace.base or None,
            "head": workspace.head or None,
            "created_at": self.created_at,
            "scope_prefix": workspace.scope or None,
            "hidden_by_policy": self.hidden_by_policy,
            "outside_scope": self.outside_scope,
        }
