"""The two tools that ChatGPT's deep research expects, in its shapes."""

import re
import time
from functools import partial
from typing import Any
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

_RESULTS = 10
# Time for reading the files of one repository whose index is not ready.
_READING_S = 5
_URL_START = "repomcp://file/"
_OFFSET = re.compile(r"(.+)#char=(\d{1,9})", re.DOTALL)


class Search(Arguments):
    query: str = Field(min_length=1, max_length=200_000)


@tool("Search all repositories", Permission.CONTENT_READ)
def search(call: Call, arguments: Search) -> Result:
    """The files that best match, in every repository. Needs no workspace; read one with fetch."""
    question, found, skipped = Question(arguments.query), list[tuple[float, str, str]](), list[str]()
    for repository in sorted(call.caller.boundary.repositories(), key=_recent_first):
        try:
            found += _best_in(call, repository, question)
        except Refusal:
            skipped.append(repository.name)
    best = sorted(found, reverse=True)[:_RESULTS]
    with transaction.atomic():
        for call.repository in sorted({name for _, name, _ in best}) or [""]:
            call.record([path for _, name, path in best if name == call.repository])
    answer = {"results": [_about(name, path) for _, name, path in best]}
    return _twice({**answer, "not_searched": skipped} if skipped else answer)


def _best_in(call: Call, repository: Repository, question: Question) -> list[tuple[float, str, str]]:
    if (now := time.monotonic()) > call.deadline:
        raise Refusal(Code.TIMEOUT, "The search took too long.")
    checkout = checkout_of(implicit_workspace(call.caller, repository))
    ranking = with_index_view(checkout, partial(Ranking, checkout, question=question, deadline=now + _READING_S))
    if not (best := ranking.candidates[:_RESULTS]):
        return []
    # Scores compare only within a repository, so each is scaled by how much of the query its best file holds.
    fit = max(map(ranking.coverage, best))
    return [(fit / (1 + place / 4), repository.name, each.path) for place, each in enumerate(best)]


class Fetch(Arguments):
    id: str = Field(max_length=4300, description="repository:path")


@tool("Fetch a file", Permission.CONTENT_READ)
def fetch(call: Call, arguments: Fetch) -> Result:
    """A file's text, by its id from search."""
    whole_id, start = (found[1], int(found[2])) if (found := _OFFSET.fullmatch(arguments.id)) else (arguments.id, 0)
    if whole_id.startswith(_URL_START):
        whole_id = unquote(whole_id.removeprefix(_URL_START).replace("/", ":", 1))
    name, colon, path = whole_id.partition(":")
    if not colon:
        raise Refusal(Code.INVALID_ARGUMENT, f"{quoted(whole_id)} is no id. Give repository:path, as search does.")
    repository = call.caller.repository(name)
    call.repository = repository.name
    checkout = checkout_of(implicit_workspace(call.caller, repository))
    document, about = checkout.read(path).require_text(), _about(repository.name, checkout.parse(path))
    text = _page(document.text[start:], checkout.rules.limits.page_bytes)
    if (end := start + len(text)) < len(document.text):
        line_end = "\n" * (not text.endswith("\n"))
        text += f"{line_end}-- more: fetch id={about['id']}#char={end}"
    return _twice({**about, "id": about["id"] + f"#char={start}" * bool(start), "text": text}, document.path)


def _page(rest: str, room: int) -> str:
    """Whole lines, unless one alone is too long."""
    fitting = rest[:room].encode()[:room].decode(errors="ignore")
    return fitting if len(fitting) == len(rest) else fitting[: fitting.rfind("\n") + 1] or fitting


def _about(repository: str, path: str) -> dict[str, str]:
    url = f"{_URL_START}{quote(repository)}/{quote(path, errors='replace')}"
    return {"id": f"{repository}:{path}", "title": f"{repository}: {path}", "url": url}


def _twice(value: dict[str, Any], *paths: str) -> Result:
    return Result(compact_json(value), paths, structured=value)


def _recent_first(repository: Repository) -> float:
    return -repository.last_used_at.timestamp() if repository.last_used_at else 0
