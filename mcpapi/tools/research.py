"""The search and fetch tools, with the arguments and results that ChatGPT's deep research expects."""

import re
import time
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from django.db import transaction
from pydantic import Field

from mcpapi.calls.arguments import Arguments
from mcpapi.calls.call import Call, Result, compact_json
from mcpapi.tool import tool
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.index.view import with_index_view
from repos.models import Repository
from repos.queries.context.question import Question
from repos.queries.context.ranking import Ranking
from sessions.workspaces.workspaces import checkout_of, implicit_workspace

_MAX_RESULTS = 10
# The time for reading the files of one repository whose index is not ready.
_READ_TIMEOUT_S = 5
# A file this many places below its repository's best file gets half of that file's score.
_HALF_SCORE_RANK = 4
_URL_PREFIX = "repomcp://file/"
_ID_WITH_OFFSET = re.compile(r"(?P<id>.+)#char=(?P<offset>\d{1,9})", re.DOTALL)


class _Hit(NamedTuple):
    score: float
    repository: str
    path: str


class Search(Arguments):
    query: str = Field(min_length=1, max_length=200_000)


@tool("Search all repositories", Permission.CONTENT_READ)
def search(call: Call, arguments: Search) -> Result:
    """The files that best match, in every repository. Needs no workspace; read one with fetch."""
    question = Question(arguments.query)
    hits: list[_Hit] = []
    skipped: list[str] = []
    for repository in sorted(call.caller.boundary.repositories(), key=_most_recent_first):
        try:
            hits += _search_repository(call, repository, question)
        except Refusal:
            skipped.append(repository.name)
    best = sorted(hits, reverse=True)[:_MAX_RESULTS]
    _audit_hits(call, best)
    answer: dict[str, Any] = {"results": [_describe_file(hit.repository, hit.path) for hit in best]}
    if skipped:
        answer["not_searched"] = skipped
    return _structured_result(answer)


def _search_repository(call: Call, repository: Repository, question: Question) -> list[_Hit]:
    """Returns the repository's best files, with scores that can be compared across repositories."""
    now = time.monotonic()
    if now > call.deadline:
        raise Refusal(Code.TIMEOUT, "The search took too long.")
    checkout = checkout_of(implicit_workspace(call.caller, repository))
    ranking = with_index_view(checkout, partial(Ranking, checkout, question=question, deadline=now + _READ_TIMEOUT_S))
    best = ranking.candidates[:_MAX_RESULTS]
    # A ranking's own scores are relative to its repository. So a file is scored by its rank, and by the
    # largest share of the query's terms that one of these files contains.
    coverage = max(map(ranking.coverage, best), default=0)
    return [
        _Hit(coverage / (1 + rank / _HALF_SCORE_RANK), repository.name, candidate.path)
        for rank, candidate in enumerate(best)
    ]


def _audit_hits(call: Call, hits: list[_Hit]) -> None:
    """Writes an audit row for each repository that has a hit, or one row with no repository if none has."""
    names = sorted({hit.repository for hit in hits}) or [""]
    with transaction.atomic():
        for name in names:
            call.repository = name
            call.record([hit.path for hit in hits if hit.repository == name])


def _most_recent_first(repository: Repository) -> float:
    return -repository.last_used_at.timestamp() if repository.last_used_at else 0


class Fetch(Arguments):
    id: str = Field(max_length=4300, description="repository:path")


@tool("Fetch a file", Permission.CONTENT_READ)
def fetch(call: Call, arguments: Fetch) -> Result:
    """A file's text, by its id from search."""
    name, path, start = _parse_id(arguments.id)
    repository = call.caller.repository(name)
    call.repository = repository.name
    checkout = checkout_of(implicit_workspace(call.caller, repository))
    document = checkout.read(path).require_text()
    answer = _describe_file(repository.name, checkout.parse(path))
    text = _first_page(document.text[start:], checkout.rules.limits.page_bytes)
    end = start + len(text)
    if end < len(document.text):
        if not text.endswith("\n"):
            text += "\n"
        text += f"-- more: fetch id={answer['id']}#char={end}"
    if start:
        answer["id"] += f"#char={start}"
    return _structured_result({**answer, "text": text}, document.path)


def _parse_id(file_id: str) -> tuple[str, str, int]:
    """Returns the repository's name, the path and the character offset in an id or URL."""
    offset = 0
    if match := _ID_WITH_OFFSET.fullmatch(file_id):
        file_id = match["id"]
        offset = int(match["offset"])
    if file_id.startswith(_URL_PREFIX):
        file_id = unquote(file_id.removeprefix(_URL_PREFIX).replace("/", ":", 1))
    name, colon, path = file_id.partition(":")
    if not colon:
        advice = "Give repository:path, as search returns it."
        raise Refusal(Code.INVALID_ARGUMENT, f"{quoted(file_id)} is not a valid id. {advice}")
    return name, path, offset


def _first_page(text: str, max_bytes: int) -> str:
    """Returns as many whole lines as fit, or the start of the first line if that alone is too long."""
    prefix = text[:max_bytes].encode()[:max_bytes].decode(errors="ignore")
    if len(prefix) == len(text) or "\n" not in prefix:
        return prefix
    return prefix[: prefix.rindex("\n") + 1]


def _describe_file(repository: str, path: str) -> dict[str, str]:
    url = f"{_URL_PREFIX}{quote(repository)}/{quote(path, errors='replace')}"
    return {"id": f"{repository}:{path}", "title": f"{repository}: {path}", "url": url}


def _structured_result(value: dict[str, Any], *paths: str) -> Result:
    """Returns the value both as JSON text and as structured content."""
    return Result(compact_json(value), paths, structured=value)
