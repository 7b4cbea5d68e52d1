"""GitHub, through gh."""

import re
from dataclasses import dataclass
from typing import Any

from repos.forge.program import forge_json, run_forge
from repos.forge.vocabulary import ChangeRequest, CheckRun, Comment, ForgeError, at, items, number, prose, states, text
from repos.git.remotes import Identity

_FIELDS = (
    "number,url,state,isDraft,headRefName,headRefOid,headRepositoryOwner,baseRefName,mergeable,mergeStateStatus,"
    "statusCheckRollup,reviewDecision,latestReviews"
)
_CHECKS_A_PAGE = 100
_CHECK_STATES = states(
    succeeded="SUCCESS NEUTRAL",
    failed="FAILURE ERROR CANCELLED TIMED_OUT STALE ACTION_REQUIRED STARTUP_FAILURE",
    running="IN_PROGRESS",
    pending="PENDING QUEUED WAITING REQUESTED EXPECTED",
    skipped="SKIPPED",
)
_REVIEW_STATES = ("approved", "changes_requested", "commented", "dismissed", "pending")
_THREADS = """query($owner: String!, $name: String!, $number: Int!) { repository(owner: $owner, name: $name) {
pullRequest(number: $number) { reviewThreads(last: 100) { nodes { isResolved comments(first: 1) { nodes { databaseId
} } } } } } }"""


@dataclass(frozen=True)
class GitHub:
    project: Identity

    def find(self, branch: str, source: Identity) -> ChangeRequest | None:
        listed = self._pr(list, "list", f"--head={branch}", "--state", "all")
        # Forks share branch names.
        owner = source.path.partition("/")[0].lower()
        ours = [each for each in listed if text(each, "headRepositoryOwner", "login").lower() == owner]
        if not ours:
            return None
        best = max(ours, key=lambda each: (text(each, "state") == "OPEN", number(each, "number")))
        # Only `view` pages through the checks.
        paged = len(items(best, "statusCheckRollup")) >= _CHECKS_A_PAGE
        return self.get(number(best, "number")) if paged else parse_request(best)

    def get(self, request: int) -> ChangeRequest:
        return parse_request(self._pr(dict, "view", str(request)))

    def log(self, request: ChangeRequest, check: CheckRun) -> str:
        command = (
            "api",
            "--hostname",
            self.project.host,
            f"repos/{self.project.path}/actions/jobs/{check.job_id}/logs",
        )
        try:
            return run_forge("gh", self.project.host, *command, "--allow-escape-sequences")
        except ForgeError as error:
            if "failed to get" not in error.reason:
                raise
            # An older gh lacks the flag, and has no need of it.
            return run_forge("gh", self.project.host, *command)

    def unresolved(self, request: ChangeRequest) -> list[Comment]:
        listed = self._api(list, f"repos/{self.project.path}/pulls/{request.number}/comments", "--paginate")
        resolved = self._resolved(request) if listed else set()
        return [
            Comment(
                text(each, "user", "login"),
                prose(each, "body"),
                prose(each, "path"),
                number(each, "line") or number(each, "original_line"),
            )
            for each in listed
            if (number(each, "in_reply_to_id") or number(each, "id")) not in resolved
        ]

    def _resolved(self, request: ChangeRequest) -> set[int]:
        """The first comment of each resolved thread. Where GitHub won't say, every thread counts as open."""
        owner, _, name = self.project.path.partition("/")
        fields = (
            "-f",
            f"query={_THREADS}",
            "-f",
            f"owner={owner}",
            "-f",
            f"name={name}",
            "-F",
            f"number={request.number}",
        )
        try:
            threads = items(
                self._api(dict, "graphql", *fields), "data", "repository", "pullRequest", "reviewThreads", "nodes"
            )
        except ForgeError:
            return set()
        return {
            number(first, "databaseId")
            for each in threads
            if at(each, "isResolved")
            for first in items(each, "comments", "nodes")
        }

    def _pr(self, kind: type, *arguments: str) -> Any:
        host = self.project.host
        return forge_json("gh", host, kind, "pr", *arguments, "-R", f"{host}/{self.project.path}", "--json", _FIELDS)

    def _api(self, kind: type, *arguments: str) -> Any:
        return forge_json("gh", self.project.host, kind, "api", "--hostname", self.project.host, *arguments)


def parse_request(found: Any) -> ChangeRequest:
    if not number(found, "number"):
        raise ForgeError("gh gave malformed output.")
    state, decision = text(found, "state").lower(), text(found, "reviewDecision").lower() or "none"
    reviews = [_review(each) for each in items(found, "latestReviews")]
    if decision == "none" and any(review["state"] == "changes_requested" for review in reviews):
        decision = "changes_requested"
    return ChangeRequest(
        number=number(found, "number"),
        url=text(found, "url"),
        state=state if state in ("open", "merged", "closed") else "unknown",
        draft=at(found, "isDraft") is True,
        source_branch=text(found, "headRefName"),
        target_branch=text(found, "baseRefName"),
        head=text(found, "headRefOid"),
        conflict=text(found, "mergeStateStatus") == "DIRTY"
        or {"CONFLICTING": True, "MERGEABLE": False}.get(text(found, "mergeable")),
        decision=decision if decision in ("approved", "changes_requested", "review_required", "none") else "unknown",
        blocking_reason=decision if state == "open" and decision in ("changes_requested", "review_required") else None,
        checks=_latest_checks(items(found, "statusCheckRollup")),
        reviews=sorted(reviews, key=lambda review: review["submitted_at"]),
    )


def _review(found: Any) -> dict[str, Any]:
    state = text(found, "state").lower()
    known = state if state in _REVIEW_STATES else "unknown"
    return {"actor": text(found, "author", "login"), "state": known, "submitted_at": text(found, "submittedAt")}


def _latest_checks(rollup: list[Any]) -> list[CheckRun]:
    """A rerun is listed beside the run that it replaces. One that has not started has no time yet."""
    latest: dict[object, CheckRun] = {}
    for each in sorted(rollup, key=lambda each: (text(each, "startedAt") < "1", text(each, "startedAt"))):
        name, job = (
            text(each, "name") or text(each, "context"),
            re.search(r"/actions/runs/\d+/job/(\d{1,15})", text(each, "detailsUrl")),
        )
        word = text(each, "conclusion") or text(each, "state") or text(each, "status")
        latest[text(each, "workflowName"), name or len(latest)] = CheckRun(
            name, _CHECK_STATES.get(word, "unknown"), int(job[1]) if job else 0
        )
    return list(latest.values())
