"""Reads pull requests, checks and review comments from GitHub, through gh."""

import re
from dataclasses import dataclass

from repos.forge.change_requests import ChangeRequest, CheckRun, Comment, ForgeError, Review
from repos.forge.github_replies import (
    REVIEW_THREADS_QUERY,
    PullRequest,
    PullRequestReview,
    ReviewComment,
    ReviewThreads,
    StatusCheck,
)
from repos.forge.program import UnexplainedFailure, fetch_list, fetch_object, malformed_output, run_forge
from repos.git.remotes import Identity

_PULL_REQUEST_FIELDS = ",".join(field.alias or name for name, field in PullRequest.model_fields.items())
_CHECKS_PER_PAGE = 100
_CHECK_STATES = {
    **dict.fromkeys(("SUCCESS", "NEUTRAL"), "succeeded"),
    **dict.fromkeys(("FAILURE", "ERROR", "CANCELLED", "TIMED_OUT", "STALE"), "failed"),
    **dict.fromkeys(("ACTION_REQUIRED", "STARTUP_FAILURE"), "failed"),
    **dict.fromkeys(("PENDING", "QUEUED", "WAITING", "REQUESTED", "EXPECTED"), "pending"),
    "IN_PROGRESS": "running",
    "SKIPPED": "skipped",
}
_REQUEST_STATES = ("open", "merged", "closed")
_REVIEW_STATES = ("approved", "changes_requested", "commented", "dismissed", "pending")
_BLOCKING_DECISIONS = ("changes_requested", "review_required")
_DECISIONS = ("approved", "none", *_BLOCKING_DECISIONS)
_JOB_URL = re.compile(r"/actions/runs/\d+/job/(?P<job_id>\d{1,15})")


@dataclass(frozen=True)
class GitHub:
    """A client that reads one GitHub project through gh. Its methods raise ForgeError if gh gives no usable answer."""

    project: Identity

    def find(self, branch: str, source: Identity) -> ChangeRequest | None:
        """Returns the newest pull request from a branch of the `source` project, preferring an open one."""
        arguments = self._pr_arguments("list", f"--head={branch}", "--state", "all")
        pulls = fetch_list(PullRequest, "gh", self.project.host, *arguments)
        # Forks share branch names, so the owner must match too.
        owner, _, _ = source.path.lower().partition("/")
        candidates = [pull for pull in pulls if pull.head_repository_owner.login.lower() == owner]
        if not candidates:
            return None
        best = max(candidates, key=lambda pull: (pull.state == "OPEN", pull.number))
        # `gh pr list` gives only the first page of checks, and `gh pr view` gives them all.
        if len(best.status_check_rollup) >= _CHECKS_PER_PAGE:
            return self.get(best.number)
        return to_change_request(best)

    def get(self, number: int) -> ChangeRequest:
        """Returns the pull request with this number."""
        arguments = self._pr_arguments("view", str(number))
        return to_change_request(fetch_object(PullRequest, "gh", self.project.host, *arguments))

    def log(self, request: ChangeRequest, check: CheckRun) -> str:
        """Returns the unmasked log of a check's job."""
        arguments = self._api_arguments(f"repos/{self.project.path}/actions/jobs/{check.job_id}/logs")
        try:
            return run_forge("gh", self.project.host, *arguments, "--allow-escape-sequences")
        except UnexplainedFailure:
            # An older gh rejects the flag, and does not need it.
            return run_forge("gh", self.project.host, *arguments)

    def unresolved(self, request: ChangeRequest) -> list[Comment]:
        """Returns the comments of the review threads that are not resolved."""
        arguments = self._api_arguments(f"repos/{self.project.path}/pulls/{request.number}/comments", "--paginate")
        comments = fetch_list(ReviewComment, "gh", self.project.host, *arguments)
        if not comments:
            return []
        resolved_ids = self._resolved_thread_ids(request)
        unresolved = []
        for comment in comments:
            thread_id = comment.in_reply_to_id or comment.id
            if thread_id not in resolved_ids:
                line = comment.line or comment.original_line
                unresolved.append(Comment(comment.user.login, comment.body, comment.path, line))
        return unresolved

    def _resolved_thread_ids(self, request: ChangeRequest) -> set[int]:
        """Returns the id of each resolved thread's first comment. If the query fails, no thread counts as resolved."""
        owner, _, name = self.project.path.partition("/")
        arguments = self._api_arguments("graphql", "-f", f"query={REVIEW_THREADS_QUERY}")
        arguments += ["-f", f"owner={owner}", "-f", f"name={name}", "-F", f"number={request.number}"]
        try:
            reply = fetch_object(ReviewThreads, "gh", self.project.host, *arguments)
        except ForgeError:
            return set()
        resolved_threads = [thread for thread in reply.threads if thread.is_resolved]
        return {comment.database_id for thread in resolved_threads for comment in thread.comments.nodes}

    def _pr_arguments(self, *arguments: str) -> list[str]:
        return ["pr", *arguments, "-R", f"{self.project.host}/{self.project.path}", "--json", _PULL_REQUEST_FIELDS]

    def _api_arguments(self, *arguments: str) -> list[str]:
        return ["api", "--hostname", self.project.host, *arguments]


def to_change_request(pull: PullRequest) -> ChangeRequest:
    """Converts a pull request to the form that both forges share. Raises ForgeError if it has no number."""
    if not pull.number:
        raise malformed_output("gh")
    state = _known_or_unknown(pull.state, _REQUEST_STATES)
    reviews = [_to_review(review) for review in pull.latest_reviews]
    decision = _review_decision(pull, reviews)
    return ChangeRequest(
        number=pull.number,
        url=pull.url,
        state=state,
        draft=pull.is_draft,
        source_branch=pull.head_ref_name,
        target_branch=pull.base_ref_name,
        head=pull.head_ref_oid,
        conflict=_has_conflict(pull),
        decision=decision,
        blocking_reason=decision if state == "open" and decision in _BLOCKING_DECISIONS else None,
        checks=_latest_checks(pull.status_check_rollup),
        reviews=sorted(reviews, key=lambda review: review.submitted_at or ""),
    )


def _known_or_unknown(value: str, known_values: tuple[str, ...]) -> str:
    return value.lower() if value.lower() in known_values else "unknown"


def _to_review(review: PullRequestReview) -> Review:
    return Review(review.author.login, _known_or_unknown(review.state, _REVIEW_STATES), review.submitted_at)


def _review_decision(pull: PullRequest, reviews: list[Review]) -> str:
    decision = _known_or_unknown(pull.review_decision or "none", _DECISIONS)
    # A reviewer can have requested changes even when GitHub gives no overall decision.
    if decision == "none" and any(review.state == "changes_requested" for review in reviews):
        return "changes_requested"
    return decision


def _has_conflict(pull: PullRequest) -> bool | None:
    if pull.merge_state_status == "DIRTY" or pull.mergeable == "CONFLICTING":
        return True
    return False if pull.mergeable == "MERGEABLE" else None


def _latest_checks(rollup: list[StatusCheck]) -> list[CheckRun]:
    """Returns the latest run of each check. GitHub lists a rerun beside the run that it replaces."""
    latest: dict[tuple[str, str | int], CheckRun] = {}
    for check in sorted(rollup, key=_start_order):
        run = _to_check_run(check)
        # A check without a name replaces no other, so it gets a unique key.
        latest[check.workflow_name, run.name or len(latest)] = run
    return list(latest.values())


def _start_order(check: StatusCheck) -> tuple[bool, str]:
    """Returns a sort key by start time. Runs that have not started, whose time is empty or in year 0001, go last."""
    not_started = check.started_at < "1"
    return not_started, check.started_at


def _to_check_run(check: StatusCheck) -> CheckRun:
    github_state = check.conclusion or check.state or check.status
    job_url = _JOB_URL.search(check.details_url)
    return CheckRun(
        name=check.name or check.context,
        state=_CHECK_STATES.get(github_state, "unknown"),
        job_id=int(job_url["job_id"]) if job_url else 0,
    )
