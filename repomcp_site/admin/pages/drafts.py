"""The list of drafts, the review page, and the parts that the review page loads later."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.template.defaultfilters import filesizeformat
from django.views.decorators.http import require_GET

from policies.base.text import one_line
from policies.refusal import Refusal
from repomcp_site.admin.diffs.parts import render_part
from repomcp_site.admin.diffs.trees import TreeDiff
from repomcp_site.admin.forms import FilterForm
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.pages.draft_actions import ObjectIdField, last_conflict, message_for_owner
from repomcp_site.admin.pages.repositories import current_branch
from repomcp_site.admin.review.notes import Notes
from repomcp_site.admin.review.version import Version
from repomcp_site.admin.site import is_live_refresh, page, render_page, site
from repomcp_site.admin.tags import action_button, admin_link, pill, repository_link, timestamp
from sessions.drafts.checks import latest_checks
from sessions.drafts.cleanup import disk_use, total_disk_use
from sessions.drafts.landing import default_branch_name, default_message
from sessions.drafts.lifecycle import KEPT_AFTER_ENDING, content_of
from sessions.drafts.publishing import describe_publication
from sessions.drafts.working import incoming_files
from sessions.models import Change, Draft
from sessions.workspaces.workspaces import draft_tree_of

# The page comes with the diffs of its first files, up to these limits. The rest load as they come into view.
_FIRST_FILES = 3
_FIRST_LINES = 300


class VersionFilter(FilterForm):
    base = ObjectIdField(required=False)
    tree = ObjectIdField(required=False)
    # Shows only what changed since the owner last looked.
    since = forms.BooleanField(required=False)


class TreesFilter(FilterForm):
    old = ObjectIdField()
    new = ObjectIdField()


def _drafts() -> QuerySet[Draft]:
    return Draft.objects.opened().select_related("task", "repository__policy", "session")


@admin.register(Draft, site=site)
class DraftAdmin(ReadOnlyAdmin):
    route = "drafts"
    empty_message = "A draft is a private copy of a checkout in which a model works. Ask a model to open one."
    change_list_template = "owner/drafts.html"
    list_display = ["name", "status", "checkout", "client", "files", "disk", "started", "restore"]
    search_fields = ["task__name", "repository__name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Draft]:
        return _drafts()

    def list_context(self, request: HttpRequest) -> dict[str, Any]:
        return {"total_disk_use": total_disk_use()}

    def prepare_rows(self, rows: Iterable[Draft]) -> None:
        for draft in rows:
            # The stored count is that of the model's last finish.
            if draft.state == Draft.State.WORKING:
                with suppress(Refusal):
                    draft.file_count = len(content_of(draft).changes)

    @admin.display(description="Draft")
    def name(self, draft: Draft) -> str:
        return draft.task.name

    @admin.display(description="State")
    def status(self, draft: Draft) -> str:
        return pill(draft.state)

    @admin.display(description="Repository")
    def checkout(self, draft: Draft) -> str:
        return repository_link(draft.repository)

    def client(self, draft: Draft) -> str:
        return admin_link(draft.session)

    def files(self, draft: Draft) -> int:
        return draft.file_count

    def disk(self, draft: Draft) -> str:
        return filesizeformat(disk_use(draft))

    def started(self, draft: Draft) -> str:
        return timestamp(draft.created_at)

    @admin.display(description="")
    def restore(self, draft: Draft) -> str:
        return action_button("draft-restore", "Restore", id=draft.pk) if draft.state == Draft.State.DISCARDED else " "

    def detail(self, request: HttpRequest, draft: Draft) -> HttpResponse:
        wanted = VersionFilter.read(request)
        try:
            version = Version(draft, wanted["base"], wanted["tree"])
            context = _live_context(request, version)
            if not is_live_refresh(request):
                context |= _diff_context(version, since=wanted["since"])
        except Refusal as refusal:
            context = {"problem": message_for_owner(refusal)}
        return render_page(request, "draft", f"Draft {draft}", draft=draft, **context, **_ending_context(draft))


def _live_context(request: HttpRequest, version: Version) -> dict[str, Any]:
    """Returns what can change while the page is open."""
    notes = Notes(version)
    comments = notes.comments()
    return {
        "version": version,
        "commit_message": default_message(version.draft),
        "checks": latest_checks(version.draft, version.tree),
        "reviews": notes.reviews(),
        "sent": [note for note in comments if note["comment"].sent_at],
        "unsent": [note for note in comments if not note["comment"].sent_at],
        "conflict": last_conflict(request, version.draft, version.tree),
    }


def _ending_context(draft: Draft) -> dict[str, Any]:
    change_id = draft.outcome.get("change_id")
    url = draft.outcome.get("url") or ""
    return {
        "publication": describe_publication(draft),
        # The forge's program printed it.
        "request_url": url if url.startswith(("https://", "http://")) else "",
        "change": Change.objects.filter(id=change_id).first() if change_id else None,
        "kept_until": draft.ended_at + KEPT_AFTER_ENDING if draft.ended_at else None,
    }


def _diff_context(version: Version, *, since: bool) -> dict[str, Any]:
    """Returns what stays as it is while the page is open."""
    draft = version.draft
    news = version.since_seen
    diff = news if since and news else version.diff
    objections = {choice.file.key: choice.objection for choice in version.choices}
    landed = set(draft.outcome.get("files", ()))
    files = []
    lines = 0
    for index, file in enumerate(diff.files):
        lines += 0 if file.why_folded else file.line_count
        is_first = index == 0 or (index < _FIRST_FILES and lines <= _FIRST_LINES)
        files.append(
            {
                "file": file,
                "body": diff.body(file) if is_first or file.why_folded else None,
                "objection": objections.get(file.key),
                "has_markers": file.change.path in version.current.conflicts,
                "stayed_behind": draft.state == Draft.State.LANDED and file.change.path not in landed,
            }
        )
    return {
        "diff": diff,
        "files": files,
        "shows_news": diff is news,
        "news": news,
        "new_keys": {file.key for file in news.files} if news else set(),
        "allowed": [choice for choice in version.choices if not choice.objection],
        "beyond": [choice for choice in version.choices if choice.objection],
        "left_out": [(one_line(path), one_line(reason)) for path, reason in sorted(version.current.left_out.items())],
        "branch": current_branch(draft.checkout_location),
        "new_branch": default_branch_name(draft),
    }


@page("drafts/<str:draft_id>/diff/", "draft_diff")
@require_GET
def draft_diff(request: HttpRequest, draft_id: str) -> HttpResponse:
    draft = get_object_or_404(_drafts(), pk=draft_id)
    trees = TreesFilter.read(request)
    if not (trees["old"] and trees["new"]):
        raise Http404
    try:
        return render_part(request, TreeDiff(draft, trees["old"], trees["new"]))
    except Refusal:
        raise Http404 from None


@page("drafts/<str:draft_id>/behind/", "draft_behind")
@require_GET
def draft_behind(request: HttpRequest, draft_id: str) -> HttpResponse:
    """Renders how far the draft is behind the checkout. That reads the whole checkout, so it is loaded apart."""
    draft = get_object_or_404(_drafts(), pk=draft_id)
    context: dict[str, Any]
    try:
        changed = content_of(draft).changes
        incoming = incoming_files(draft, draft_tree_of(draft)) if draft.is_active else []
        context = {"incoming": incoming, "shared": [path for path in incoming if path in changed]}
    except Refusal as refusal:
        context = {"problem": message_for_owner(refusal)}
    return render(request, "owner/draft/behind.html", context)


@page("answer/", "answer")
@require_GET
def answer(request: HttpRequest) -> HttpResponse:
    """Returns an action's message as JSON. A script that posts to an action names this as the page to return to."""
    said = list(messages.get_messages(request))
    is_ok = bool(said) and said[-1].level != messages.ERROR
    return JsonResponse({"ok": is_ok, "message": str(said[-1]) if said else "There was no answer. Reload the page."})
