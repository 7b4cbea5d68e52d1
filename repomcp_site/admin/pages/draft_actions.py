"""The actions that land, discard, restore and publish a draft."""

from collections.abc import Iterator
from contextlib import contextmanager

from django import forms
from django.http import HttpRequest

from policies.audit import ADMIN
from policies.base.text import counted
from policies.refusal import Code, Refusal
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.forms import IdForm, TextField, TextListField
from repomcp_site.admin.identity import StalePage, Unchecked
from repomcp_site.admin.review.version import Version
from repomcp_site.admin.tags import admin_url
from repos.drafts.landing import InseparableWork, LandingConflict
from sessions.drafts import comments, lifecycle
from sessions.drafts.landing import LandAs, LandingRequest, land_draft
from sessions.drafts.publishing import describe_publication, publish_draft
from sessions.models import Draft

# The key in the owner's browser session under which the last conflict is kept, for the page that follows.
_CONFLICT = "draft_conflict"


class ObjectIdField(forms.RegexField):
    """The full id of a Git tree or commit."""

    def __init__(self, *, required: bool = True) -> None:
        super().__init__(r"\A([0-9a-f]{40}|[0-9a-f]{64})\Z", required=required)


class DraftForm(IdForm):
    def get_draft(self) -> Draft:
        drafts = Draft.objects.opened().select_related("task", "repository__policy", "session")
        return drafts.get(pk=self.cleaned_data["id"])


class VersionForm(DraftForm):
    """Names a draft, and the version of it that the page showed."""

    base = ObjectIdField()
    tree = ObjectIdField()


class LandForm(VersionForm):
    how = forms.ChoiceField(choices=[(way, way) for way in LandAs])
    # The values of the ticks. A browser joins them with commas, because the number of fields is limited.
    ticks = TextListField(required=False)
    message = TextField(required=False)
    # The branch that the page said a commit would go on.
    onto = TextField(required=False)
    branch = TextField(required=False)

    def ticked(self) -> set[str]:
        return {value for values in self.cleaned_data["ticks"] or () for value in values.split(",") if value}


def message_for_owner(refusal: Refusal) -> str:
    """Returns the refusal's message. If Git failed, it has Git's own words, which a model never gets."""
    detail = getattr(refusal, "detail", "")
    if not detail or detail in refusal.message:
        return refusal.message
    return f"{refusal.message.partition(' Ask the owner')[0]} Git said: {detail}"


def last_conflict(request: HttpRequest, draft: Draft, tree: str) -> list[str]:
    """Returns the files in which the last attempt to land this tree conflicted."""
    conflict = request.session.get(_CONFLICT, {})
    is_current = draft.is_active and (conflict.get("draft"), conflict.get("tree")) == (draft.pk, tree)
    return list(conflict["paths"]) if is_current else []


@action(
    LandForm, Unchecked("It carries the tree and the branch, which the landing checks under its locks."), atomic=False
)
def draft_land(request: HttpRequest, form: LandForm) -> Success:
    draft = form.get_draft()
    values = form.cleaned_data
    how = LandAs(values["how"])
    branch = values["onto"] if how == LandAs.COMMIT else values["branch"]
    if how == LandAs.BRANCH and not branch:
        raise Refusal(Code.INVALID_ARGUMENT, "Give the new branch a name. Nothing was landed.")
    if how == LandAs.COMMIT and not branch:
        raise Refusal(Code.CONFLICT, "The page showed no branch to commit on. Switch to one. Nothing was landed.")
    request.session.pop(_CONFLICT, None)
    try:
        with _git_details():
            paths = _ticked_paths(Version(draft, values["base"], values["tree"]), form.ticked())
            landing = LandingRequest(how, tree=values["tree"], only=paths, branch=branch, message=values["message"])
            outcome = land_draft(draft=draft, request=landing, actor=ADMIN)
    except LandingConflict as conflict:
        if not isinstance(conflict, InseparableWork):
            request.session[_CONFLICT] = {"draft": draft.pk, "tree": values["tree"], "paths": conflict.conflicts}
        raise
    if outcome["commit"]:
        return Success(f"Committed {draft} on {outcome['branch']}, as {outcome['commit'][:12]}.", admin_url(draft))
    return Success(f"Applied {counted(len(outcome['files']), 'file')} to your working tree.", admin_url(draft))


@action(VersionForm, Unchecked("It sends only the conflict that was found in the tree that it names."), atomic=False)
def draft_send_back(request: HttpRequest, form: VersionForm) -> Success:
    draft = form.get_draft()
    paths = last_conflict(request, draft, form.cleaned_data["tree"])
    if not paths:
        raise StalePage
    comments.send_back_conflict(draft=draft, paths=paths, actor=ADMIN)
    draft.update(seen_base=form.cleaned_data["base"], seen_tree=form.cleaned_data["tree"])
    del request.session[_CONFLICT]
    return Success("Sent back. The model gets the conflict with its next result.", admin_url(draft))


@action(DraftForm, Unchecked("It keeps all of the draft's work, which Restore brings back."), atomic=False)
def draft_discard(request: HttpRequest, form: DraftForm) -> Success:
    draft = form.get_draft()
    with _git_details():
        lifecycle.discard_draft(draft=draft, actor=ADMIN)
    return Success(f"Discarded {draft}. It can be restored for 30 days.", admin_url(draft))


@action(DraftForm, Unchecked("A discarded draft does not change, and any other is refused."), atomic=False)
def draft_restore(request: HttpRequest, form: DraftForm) -> Success:
    draft = form.get_draft()
    with _git_details():
        lifecycle.restore_draft(draft=draft, actor=ADMIN)
    return Success(f"Restored {draft}.", admin_url(draft))


@action(DraftForm, Unchecked("It pushes the branch that the draft landed as, which never changes."), atomic=False)
def draft_publish(request: HttpRequest, form: DraftForm) -> Success:
    draft = form.get_draft()
    publish_draft(draft=draft, actor=ADMIN)
    return Success(describe_publication(draft), admin_url(draft))


def _ticked_paths(version: Version, ticked: set[str]) -> list[str]:
    if not version.draft.is_active:
        raise Refusal(Code.CONFLICT, f"The draft {version.draft} is already {version.draft.state}.")
    if version.has_moved:
        raise Refusal(Code.CONFLICT, "The draft has changed since the page was shown. Nothing was landed.")
    if not ticked:
        raise Refusal(Code.INVALID_ARGUMENT, "No file is ticked, so nothing was landed. Tick the files to land.")
    chosen = [choice for choice in version.choices if choice.value in ticked]
    if len(chosen) < len(ticked):
        raise StalePage
    return [path for choice in chosen for path in choice.file.change.paths]


@contextmanager
def _git_details() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        if message_for_owner(refusal) == refusal.message:
            raise
        raise Refusal(refusal.code, message_for_owner(refusal)) from refusal
