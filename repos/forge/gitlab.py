"""GitLab, through glab."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from repos.forge.program import forge_json, run_forge
from repos.forge.vocabulary import ChangeRequest, CheckRun, Comment, ForgeError, at, items, number, prose, states, text
from repos.git.remotes import Identity

_PAGE = 100
_MAX_PAGES = 20
_JOB_STATES = states(
    succeeded="success",
    failed="failed canceled",
    running="running canceling",
    pending="created pending preparing waiting_for_resource waiting_for_callback scheduled",
    skipped="skipped",
)
_STATES = {"opened": "open", "locked": "open", "merged": "merged", "closed": "closed"}
_BLOCKERS = {"requested_changes": "changes_requested", "not_approved": "review_required"}


@dataclass(frozen=True)
class GitLab:
    project: Identity

    def find(self, branch: str, source: Identity) -> ChangeRequest | None:
        listed = self._api(list, f"merge_requests?source_branch={quote(branch, safe='')}&state=all")
        # Forks share branch names.
        fork = number(GitLab(source)._api(dict, ""), "id") if listed and source != self.project else 0
        ours = [
            each for each in listed if number(each, "source_project_id") == (fork or number(each, "target_project_id"))
        ]
        best = max(ours, key=lambda each: (text(each, "state") == "opened", number(each, "iid")), default=None)
        return self.get(number(best, "iid")) if best else None

    def get(self, request: int) -> ChangeRequest:
        found = self._api(dict, f"merge_requests/{request}")
        approvals = None
        # Some installations don't offer approvals.
        with suppress(ForgeError):
            approvals = self._api(dict, f"merge_requests/{request}/approvals")
        parsed = parse_request(found, approvals)
        if pipeline := number(found, "head_pipeline", "id"):
            parsed.checks = parse_jobs(self._pages(f"pipelines/{pipeline}/jobs", parsed.pipeline_project))
        # A child pipeline or a broken configuration shows in no job.
        overall = _JOB_STATES.get(text(found, "head_pipeline", "status"))
        if overall in ("failed", "running", "pending") and all(check.state != overall for check in parsed.checks):
            explained = overall == "running" and any(check.state == "pending" for check in parsed.checks)
            parsed.checks += [] if explained else [CheckRun("pipeline", overall)]
        return parsed

    def log(self, request: ChangeRequest, check: CheckRun) -> str:
        return run_forge(
            "glab", self.project.host, *self._command(f"jobs/{check.job_id}/trace", request.pipeline_project)
        )

    def unresolved(self, request: ChangeRequest) -> list[Comment]:
        comments = []
        for discussion in self._pages(f"merge_requests/{request.number}/discussions"):
            notes = items(discussion, "notes")
            place = at(notes[0], "position") if notes else None
            path, line = (
                prose(place, "new_path") or prose(place, "old_path"),
                number(place, "new_line") or number(place, "old_line"),
            )
            open_notes = (note for note in notes if at(note, "resolvable") and not at(note, "resolved"))
            comments += [
                Comment(text(note, "author", "username"), prose(note, "body"), path, line) for note in open_notes
            ]
        return comments

    def _pages(self, route: str, project_id: int = 0) -> list[Any]:
        found: list[Any] = []
        for page in range(1, _MAX_PAGES + 1):
            found += (batch := self._api(list, f"{route}?per_page={_PAGE}&page={page}", project_id))
            if len(batch) < _PAGE:
                break
        return found

    def _api(self, kind: type, route: str, project_id: int = 0) -> Any:
        return forge_json("glab", self.project.host, kind, *self._command(route, project_id))

    def _command(self, route: str, project_id: int) -> tuple[str, ...]:
        project = project_id or quote(self.project.path, safe="")
        return "api", "--hostname", self.project.host, f"projects/{project}/{route}".rstrip("/")


def parse_request(found: Any, approvals: Any) -> ChangeRequest:
    if not number(found, "iid"):
        raise ForgeError("glab gave malformed output.")
    state, detail = _STATES.get(text(found, "state"), "unknown"), text(found, "detailed_merge_status")
    approvers = items(approvals, "approved_by")
    blocker = _BLOCKERS.get(detail) or ("review_required" if number(approvals, "approvals_left") else None)
    undiscussed = "unresolved_discussions" if at(found, "blocking_discussions_resolved") is False else None
    conflict = at(found, "has_conflicts")
    return ChangeRequest(
        number=number(found, "iid"),
        url=text(found, "web_url"),
        state=state,
        draft=at(found, "draft") is True,
        source_branch=text(found, "source_branch"),
        target_branch=text(found, "target_branch"),
        head=text(found, "sha"),
        conflict=detail == "conflict" or (conflict if isinstance(conflict, bool) else None),
        decision=blocker or ("approved" if approvers else "unknown" if approvals is None else "none"),
        blocking_reason=(blocker or undiscussed) if state == "open" else None,
        reviews=[
            {
                "actor": text(each, "user", "username"),
                "state": "approved",
                "submitted_at": text(each, "approved_at") or None,
            }
            for each in approvers
        ],
        pipeline_project=number(found, "head_pipeline", "project_id"),
    )


def parse_jobs(jobs: list[Any]) -> list[CheckRun]:
    latest = {}
    for job in sorted(jobs, key=lambda job: number(job, "id")):
        status, optional = text(job, "status"), at(job, "allow_failure") is True
        state = "pending" if status == "manual" else _JOB_STATES.get(status, "unknown")
        waived = optional and status in ("failed", "manual")
        latest[text(job, "name") or number(job, "id")] = CheckRun(
            text(job, "name"), "skipped" if waived else state, number(job, "id")
        )
    return list(latest.values())
