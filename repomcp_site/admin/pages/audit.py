"""The record: filtered, followed live, exported and checked."""

from collections.abc import AsyncIterator, Iterator
from datetime import datetime
from itertools import islice

from asgiref.sync import sync_to_async
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils import timezone
from django.views.decorators.http import require_GET, require_POST

from mcpapi.catalog import TOOLS
from policies import audit
from policies.audit.chain import verify_chain
from policies.audit.export import FORMATS
from policies.audit.search import ROWS_EXAMINED, AuditFilter
from policies.base.text import counted
from policies.refusal import Code, Refusal
from repomcp_site.admin.site import action, given, given_number, page, show
from repos.models import Repository
from sessions.models import Session

_ROWS = 50
_FILES = 100
_TEXT_FILTERS = ("session", "repository", "tool", "outcome", "path", "text")


@page("audit/", "audit")
@require_GET
def events(request: HttpRequest) -> HttpResponse:
    wanted = _filter(request)
    found = wanted.page(_ROWS, before=given_number(request, "before") or None)
    partial = found.older and len(found.events) < _ROWS
    context = {"events": found.events, "older": found.older, "examined": ROWS_EXAMINED if partial else 0}
    return show(request, "audit", "Audit", tools=list(TOOLS), codes=list(Code), **context, **_choices(wanted))


@page("what-left/", "files_that_left")
@require_GET
def files_that_left(request: HttpRequest) -> HttpResponse:
    wanted = _filter(request)
    files = Paginator(wanted.files_that_left(), _FILES).get_page(given_number(request, "page", 1))
    return show(request, "files_that_left", "What left this machine", files=files, **_choices(wanted))


@page("audit/export/", "audit_export")
@require_POST
def export(request: HttpRequest) -> HttpResponseBase:
    name = "csv" if given(request, "format") == "csv" else "jsonl"
    audit.record(actor=audit.ADMIN, tool="audit export", detail=name)
    headers = {"Content-Disposition": f'attachment; filename="repomcp-audit.{name}"'}
    kind = "text/csv; charset=utf-8" if name == "csv" else "application/jsonl"
    return StreamingHttpResponse(
        _chunks(FORMATS[name](_filter(request).oldest_first())), content_type=kind, headers=headers
    )


@action
def audit_verify(request: HttpRequest) -> str:
    if problem := (found := verify_chain()).problem:
        raise Refusal(Code.CONFLICT, f"The audit chain is broken. {problem}")
    audit.record(actor=audit.ADMIN, tool="audit verify")
    return f"The chain is whole: {counted(found.rows, 'row')}."


async def _chunks(lines: Iterator[str]) -> AsyncIterator[str]:
    while chunk := await sync_to_async(lambda: "".join(islice(lines, 2000)))():
        yield chunk


def _filter(request: HttpRequest) -> AuditFilter:
    texts = {name: given(request, name) for name in _TEXT_FILTERS}
    return AuditFilter(**texts, since=_time(given(request, "since")), until=_time(given(request, "until")))


def _time(text: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return None
    return None if not 1970 < time.year < 9000 else time if time.tzinfo else timezone.make_aware(time)


def _choices(wanted: AuditFilter) -> dict[str, object]:
    names = {*Repository.objects.values_list("name", flat=True), wanted.repository} - {""}
    sessions = Session.objects.values_list("id", "name")[:200]
    return {"wanted": wanted, "filtered": wanted != AuditFilter(), "sessions": sessions, "repositories": sorted(names)}
