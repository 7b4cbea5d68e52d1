"""Opens a workspace: picks the checkout, pins a review, or spends a grant."""

from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone

from policies.base.signing import sign, token_hash
from policies.base.text import one_line, quoted
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.checkout import Checkout, registry
from repos.git.location import Location
from repos.git.refs import fork_point, resolve_commit
from repos.models import Repository
from sessions.access import approvals
from sessions.callers import Caller, no_such_repository
from sessions.models import Approval, Grant, Task, Workspace
from sessions.workspaces import tasks
from sessions.workspaces.grants import claim_grant, invalid_grant
from sessions.workspaces.workspaces import workspace_expiry
from sessions.workspaces.write_requests import request_write

# Models reuse ids such as "1", so a repeat counts as a retry only for this long.
_RETRY_WINDOW = timedelta(minutes=10)


@dataclass(frozen=True)
class OpenRequest:
    repository: str
    mode: str = "inspect"
    task: str = ""
    worktree: str = ""
    base_ref: str = ""
    head_ref: str = ""
    scope_prefix: str = ""
    write_grant: str = ""
    exec: bool = False
    reason: str = ""
    request_id: str = ""


class WorkspaceOpener:
    def __init__(self, caller: Caller, wish: OpenRequest) -> None:
        self.caller, self.wish = caller, wish
        self.repository = caller.repository(wish.repository)
        self.location = self._location()
        self._request_hash = wish.request_id and token_hash(wish.request_id)
        self._arguments_digest = sign("workspace_open", {**asdict(wish), "reason": ""})

    def start(self) -> Workspace | Approval:
        """The workspace, or the request that the owner must answer first."""
        wish = self.wish
        if wish.mode != Workspace.Mode.REVIEW and (wish.base_ref or wish.head_ref):
            raise Refusal(
                Code.INVALID_ARGUMENT, "base_ref and head_ref pin a review. Set mode to review, or omit them."
            )
        if wish.mode != Workspace.Mode.CODE and (wish.write_grant or wish.exec):
            raise Refusal(Code.INVALID_ARGUMENT, "write_grant and exec need mode code. Set that, or omit them.")
        if retried := self._retried():
            return retried
        if wish.mode != Workspace.Mode.CODE:
            return self._create(**(self._review() if wish.mode == Workspace.Mode.REVIEW else {"task": self._task()}))
        if grant := self._grant_at_hand():
            return self._spend(grant)
        request = request_write(
            caller=self.caller,
            repository=self.repository,
            location=self.location,
            task_name=wish.task,
            reason=wish.reason,
            wants_exec=wish.exec,
            scope=self._scope(),
        )
        return self.follow(request)

    def follow(self, request: Approval) -> Workspace | Approval:
        """Looks at the owner's answer, if there is one."""
        current = Approval.objects.filter(pk=request.pk, session=self.caller.session).first()
        if current and current.state == "pending":
            return current
        if current and current.grant:
            with transaction.atomic():
                # Two calls may be waiting on one request. Both get its workspace.
                first = approvals.claim_answer(current)
                opened = None if first else Workspace.objects.live().filter(grant=current.grant).first()
                return opened or self._spend(current.grant)
        if current and current.state == "denied":
            approvals.claim_answer(current)
            raise Refusal(Code.FORBIDDEN, "The owner denied write access. Ask them in the chat before you ask again.")
        raise Refusal(Code.GRANT_INVALID, "The request ended before the owner answered. Call again to ask anew.")

    def _location(self) -> Location:
        wish, repository = self.wish, self.repository
        named = wish.worktree or (wish.repository if wish.repository != repository.name else "")
        if not named and wish.task:
            task = Task.objects.filter(repository=repository, name=one_line(wish.task), finished_at=None).first()
            named = task.root if task else ""
        location = registry.find_worktree(repository, named) if named else repository.location
        if not self.caller.boundary.reaches(repository, location.root):
            raise no_such_repository(wish.worktree or wish.repository)
        return location

    def _checkout(self) -> Checkout:
        return registry.open_checkout(self.repository, self.location)

    def _scope(self, commit: str = "") -> str:
        checkout = self._checkout().at(commit)
        scope = checkout.parse(self.wish.scope_prefix)
        if not checkout.is_folder(scope):
            raise Refusal(Code.NOT_FOUND, f"scope_prefix {quoted(scope)} holds no readable file. Give a folder.")
        return scope

    def _retried(self) -> Workspace | None:
        mine = Workspace.objects.live().filter(session=self.caller.session, arguments_digest=self._arguments_digest)
        return mine.filter(created_at__gt=timezone.now() - _RETRY_WINDOW).first() if self._request_hash else None

    def _task(self) -> Task | None:
        if not self.wish.task:
            return None
        task = tasks.unfinished_task(self.location.root)
        if task is None or task.name != self.wish.task:
            problem = f"This checkout has no unfinished task {quoted(self.wish.task)}."
            raise Refusal(Code.NOT_FOUND, f"{problem} Omit task, or take its name from repository_list.")
        return task

    def _review(self) -> dict[str, Any]:
        wish = self.wish
        if wish.base_ref or wish.head_ref:
            return {"task": self._task(), **self._pins()}
        task = self._task() or tasks.unfinished_task(self.location.root)
        if task is None or task.phase != Task.Phase.REVIEW:
            remedy = "Give base_ref and head_ref, or ask the owner to move the task to review in the admin."
            raise Refusal(Code.FORBIDDEN, f"A review of the working tree needs a task in the review phase. {remedy}")
        return {"task": task}

    def _pins(self) -> dict[str, Any]:
        wish, git = self.wish, self._checkout().git
        if not (wish.base_ref and wish.head_ref):
            raise Refusal(
                Code.INVALID_ARGUMENT, "A pinned review needs both base_ref and head_ref, such as main and HEAD."
            )
        base, head = resolve_commit(git, wish.base_ref), resolve_commit(git, wish.head_ref)
        refs = {wish.base_ref: base, wish.head_ref: head}
        return {"base": base, "head": head, "fork": fork_point(git, base, head), "pinned_refs": refs}

    def _grant_at_hand(self) -> Grant | None:
        if self.wish.write_grant:
            if grant := Grant.objects.filter(token_hash=token_hash(self.wish.write_grant.strip())).first():
                return grant
            raise invalid_grant()
        return Grant.objects.filter(request_hash=self._request_hash).first() if self._request_hash else None

    @transaction.atomic
    def _spend(self, grant: Grant) -> Workspace:
        self.caller.require(Permission.CONTENT_WRITE, has_grant=bool(grant.request_hash))
        task = grant.task
        # An approval may just have changed the policy.
        self.repository = self.caller.repository(self.repository.name)
        for_this = (task.repository_id, task.root) == (self.repository.pk, self.location.root)
        if (
            not for_this
            or self.wish.task not in ("", task.name)
            or grant.session_id not in (None, self.caller.session.pk)
        ):
            raise invalid_grant()
        claim_grant(grant)
        tasks.require_bound_branch(task)
        writers = Workspace.objects.filter(root=task.root, mode=Workspace.Mode.CODE, closed_at=None)
        for ended in writers.exclude(pk__in=Workspace.objects.live()):
            writers.filter(pk=ended.pk).update(
                closed_at=timezone.now(), closed_as=ended.state.replace("open", "expired")
            )
        try:
            return self._create(task=task, grant=grant)
        except IntegrityError:
            remedy = "Close it, or call without write_grant to ask the owner to. The grant is still unused."
            raise Refusal(Code.CONFLICT, f"This checkout already has a code workspace. {remedy}") from None

    def _create(self, *, task: Task | None, **fields: Any) -> Workspace:
        repository: Repository = self.repository
        registry.mark_used(repository)
        return Workspace.objects.create(
            session=self.caller.session,
            repository=repository,
            root=self.location.root,
            git_dir=self.location.git_dir,
            mode=self.wish.mode,
            task=task,
            task_epoch=task.epoch if task else 0,
            repository_epoch=repository.epoch,
            policy_digest=repository.policy.digest,
            scope=self._scope(fields.get("head", "")),
            request_hash=self._request_hash,
            arguments_digest=self._arguments_digest,
            expires_at=workspace_expiry(),
            **fields,
        )
