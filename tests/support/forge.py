"""A stand-in for GitHub and GitLab on loopback, and the settings that point the real gh and glab at it."""

import json
import re
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support.programs import require
from tests.support.stand_ins import http_stand_in

# gh speaks plain HTTP to this one name, and so takes the stand-in as its proxy.
HOSTS = {"github": "github.localhost", "gitlab": "gitlab.test"}
GITHUB_WORDS = {"success": "SUCCESS", "failed": "FAILURE", "canceled": "CANCELLED", "skipped": "SKIPPED", "odd": "ODD"}


class Forge:
    """Holds one project's requests. A request is a dict, and its `jobs` are (name, status) in GitLab's words."""

    def __init__(self):
        self.reset()

    def reset(self):
        self.requests, self.comments, self.log, self.fault = [], [], "", None
        self.lookups, self.released = 0, threading.Event()

    def open(self, **fields):
        defaults = {
            "number": len(self.requests) + 1,
            "state": "open",
            "draft": False,
            "conflict": False,
            "head": "0" * 40,
        }
        self.requests.append({**defaults, "fork": False, "jobs": [], "blocked": False, **fields})
        return self.requests[-1]

    def respond(self, request):
        url = urlsplit(request.path)
        self.lookups += b"PullRequestList" in request.body or "source_branch" in url.query
        if self.fault == "hang":
            self.released.wait(60)
        elif self.fault:
            return self.fault
        if url.path.endswith(("/logs", "/trace")):
            return 200, self.log, {"content-type": "text/plain"}
        if "/api/v4/" in url.path:
            return 200, self._gitlab(unquote(url.path), int(parse_qs(url.query).get("page", [1])[0]))
        return 200, self._github(request.body.decode()) if url.path.endswith("graphql") else self._github_comments()

    def _github(self, query):
        if "reviewThreads" in query:
            threads = [
                {"isResolved": each[3], "comments": {"nodes": [{"databaseId": n}]}}
                for n, each in enumerate(self.comments, 1)
            ]
            return {"data": {"repository": {"pullRequest": {"reviewThreads": {"nodes": threads}}}}}
        if "PullRequestList" in query:
            nodes = [self._pull(each, 0) for each in self.requests]
            return {
                "data": {"repository": {"pullRequests": {"totalCount": len(nodes), "nodes": nodes, "pageInfo": {}}}}
            }
        variables = json.loads(query).get("variables") or {}
        if "id" in variables:
            pull = self._pull(self.requests[int(variables["id"]) - 1], int(variables.get("endCursor") or 0))
            return {"data": {"node": {"statusCheckRollup": pull["statusCheckRollup"]}}}
        number = variables.get("pr_number")
        return {"data": {"repository": {"pullRequest": self._pull(self.requests[number - 1], 0)}} if number else {}}

    def _pull(self, each, start):
        checks = [
            {
                "__typename": "CheckRun",
                "name": name,
                "conclusion": GITHUB_WORDS.get(status, ""),
                "startedAt": f"2026-01-01T00:{n // 60:02}:{n % 60:02}Z",
            }
            | {
                "status": {"running": "IN_PROGRESS", "pending": "QUEUED"}.get(status, "COMPLETED"),
                "detailsUrl": f"http://x/actions/runs/1/job/{n}",
            }
            for n, (name, status) in enumerate(each["jobs"], 1)
        ]
        contexts = {
            "nodes": checks[start : start + 100],
            "pageInfo": {"hasNextPage": len(checks) > start + 100, "endCursor": str(start + 100)},
        }
        review = {"author": {"login": "reviewer"}, "state": "CHANGES_REQUESTED", "submittedAt": "2026-01-01T00:00:00Z"}
        return {
            "id": str(each["number"]),
            "number": each["number"],
            "url": "http://x/1",
            "state": each["state"].upper(),
            "isDraft": each["draft"],
            "headRefName": "main",
            "headRefOid": each["head"],
            "baseRefName": "trunk",
            "headRepositoryOwner": {"login": "stranger" if each["fork"] else "team"},
            "mergeable": "CONFLICTING" if each["conflict"] else "MERGEABLE",
            "reviewDecision": "CHANGES_REQUESTED" if each["blocked"] else "",
            "latestReviews": {"nodes": [review] * each["blocked"]},
            "statusCheckRollup": {"nodes": [{"commit": {"statusCheckRollup": {"contexts": contexts}}}]},
        }

    def _github_comments(self):
        return [
            {"id": n, "path": path, "line": line, "body": body, "user": {"login": "reviewer"}}
            for n, (path, line, body, _) in enumerate(self.comments, 1)
        ]

    def _gitlab(self, path, page):
        if found := re.search(r"pipelines/(\d+)/jobs", path):
            jobs = [
                {"id": n, "name": name, "status": status}
                for n, (name, status) in enumerate(self.requests[int(found[1]) - 1]["jobs"], 1)
            ]
            return jobs[(page - 1) * 100 : page * 100]
        if path.endswith("/discussions"):
            note = {"resolvable": True, "author": {"username": "reviewer"}}
            return [
                {"notes": [{**note, "resolved": done, "body": body, "position": {"new_path": file, "new_line": line}}]}
                for file, line, body, done in self.comments
            ]
        if found := re.search(r"merge_requests/(\d+)$", path):
            return self._merge_request(self.requests[int(found[1]) - 1])
        return list(map(self._merge_request, self.requests)) if path.endswith("merge_requests") else {}

    def _merge_request(self, each):
        return {
            "iid": each["number"],
            "web_url": "http://x/1",
            "state": each["state"].replace("open", "opened"),
            "draft": each["draft"],
            "source_branch": "main",
            "target_branch": "trunk",
            "sha": each["head"],
            "has_conflicts": each["conflict"],
            "source_project_id": 2 if each["fork"] else 1,
            "target_project_id": 1,
            "head_pipeline": {"id": each["number"]},
            "detailed_merge_status": "requested_changes" if each["blocked"] else "mergeable",
        }


@contextmanager
def forge_stand_in(folder):
    """The stand-in. Its `environment` gives gh and glab a scratch home, and nothing else to reach."""
    forge, programs = Forge(), Path(folder, "bin")
    programs.mkdir(parents=True)
    for name in ("gh", "glab", "git"):
        (programs / name).symlink_to(require(name))
    with http_stand_in(forge.respond) as server:
        config = Path(folder, "glab/config.yml")
        config.parent.mkdir()
        place = f"api_protocol: http\n    api_host: {urlsplit(server.url).netloc}"
        config.write_text(
            f"check_update: false\ntelemetry: false\nhosts:\n  gitlab.test:\n    token: test\n    {place}\n"
        )
        config.chmod(0o600)
        forge.environment = {
            "PATH": f"{programs}:/usr/bin:/bin",
            "HOME": str(folder),
            "GLAB_CONFIG_DIR": str(config.parent),
            "GH_TOKEN": "test",
        }
        forge.environment |= dict.fromkeys(("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"), server.url)
        forge.environment |= {"NO_PROXY": "", "no_proxy": "", "XDG_CONFIG_HOME": str(folder)}
        yield forge
        forge.released.set()
