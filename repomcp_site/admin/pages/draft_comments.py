"""The actions with which the owner comments on a draft. The page's script posts them, so the diff stays in place."""

from django.http import HttpRequest

from policies.audit import ADMIN
from policies.base.text import counted
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.forms import NumberField, TextField
from repomcp_site.admin.identity import TYPED, Unchecked
from repomcp_site.admin.pages.draft_actions import DraftForm, ObjectIdField, VersionForm
from sessions.drafts import comments


class CommentForm(DraftForm):
    """A new comment, on a line of `tree`, on a whole file, or, with no path, on the whole draft."""

    tree = ObjectIdField()
    path = TextField(required=False, strip=False)
    line = NumberField(required=False)
    text = TextField()


class UnsentCommentForm(DraftForm):
    comment = NumberField()


class EditCommentForm(UnsentCommentForm):
    text = TextField()


class SendForm(VersionForm):
    # A comment on the whole draft, which is sent with the batch.
    text = TextField(required=False)


@action(CommentForm, TYPED)
def draft_comment(request: HttpRequest, form: CommentForm) -> Success:
    values = {name: form.cleaned_data[name] for name in ("text", "path", "line", "tree")}
    comments.add_comment(draft=form.get_draft(), **values)
    return Success("Added the comment. It is sent with the others when you send them.")


@action(EditCommentForm, TYPED)
def draft_comment_edit(request: HttpRequest, form: EditCommentForm) -> Success:
    values = form.cleaned_data
    comments.edit_comment(draft=form.get_draft(), comment_id=values["comment"], text=values["text"])
    return Success("Changed the comment.")


@action(UnsentCommentForm, Unchecked("It names one comment, and refuses if that was sent."))
def draft_comment_delete(request: HttpRequest, form: UnsentCommentForm) -> Success:
    comments.delete_comment(draft=form.get_draft(), comment_id=form.cleaned_data["comment"])
    return Success("Deleted the comment.")


@action(SendForm, TYPED)
def draft_send(request: HttpRequest, form: SendForm) -> Success:
    draft = form.get_draft()
    values = form.cleaned_data
    if values["text"]:
        comments.add_comment(draft=draft, text=values["text"], tree=values["tree"])
    count = comments.send_comments(draft=draft, actor=ADMIN)
    draft.update(seen_base=values["base"], seen_tree=values["tree"])
    return Success(f"Sent {counted(count, 'comment')}. If the model has stopped, tell it to check its draft.")


@action(VersionForm, Unchecked("It records the version that the page showed."))
def draft_seen(request: HttpRequest, form: VersionForm) -> Success:
    form.get_draft().update(seen_base=form.cleaned_data["base"], seen_tree=form.cleaned_data["tree"])
    return Success("Marked as seen. Later changes are shown against this version.")
