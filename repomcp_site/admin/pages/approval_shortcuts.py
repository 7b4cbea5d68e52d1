"""The buttons on Home that answer a request with its usual choices, in one click."""

from dataclasses import dataclass, field

from django.http import HttpRequest
from django.urls import reverse
from django.utils.safestring import SafeString

from policies.audit import ADMIN
from policies.base.text import counted
from policies.refusal import Code, Refusal
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.identity import Shows
from repomcp_site.admin.pages.approvals import ALLOWANCE_DAYS, ApprovalForm, Offer, offer_for
from repomcp_site.admin.tags import action_button
from repos.models import Repository
from sessions.models import Approval
from sessions.workspaces.drafting_clients import approve_with_drafts, is_writable, repositories_for_drafts
from sessions.workspaces.write_requests import Remedy


@dataclass(frozen=True)
class WaitingRequest:
    """A request's row on Home. Without `shortcuts`, the owner answers on the request's own page."""

    approval: Approval
    offer: Offer
    shortcuts: list[SafeString] = field(default_factory=list)
    # The repositories that "Allow drafts" opens to a client that signs in.
    draft_repositories: list[Repository] = field(default_factory=list)

    @property
    def read_only_repositories(self) -> list[Repository]:
        return [repository for repository in self.draft_repositories if not is_writable(repository)]


def waiting_request(approval: Approval) -> WaitingRequest:
    offer = offer_for(approval)
    if approval.kind == Approval.Kind.SESSION:
        return _sign_in(approval, offer)
    if (approval.wants_draft or approval.review) and _is_routine(approval, offer):
        return WaitingRequest(approval, offer, [_private_copy_button(approval, offer)])
    return WaitingRequest(approval, offer)


def _sign_in(approval: Approval, offer: Offer) -> WaitingRequest:
    shortcuts = []
    if repositories := repositories_for_drafts(approval):
        shortcuts.append(action_button("approval-allow-drafts", "Allow drafts", shows=repositories, code=approval.code))
    role = offer.context["suggested_role"].name
    label = "Allow reading" if role == "code-reader" else f"Allow as {role}"
    shortcuts.append(
        action_button("approval-approve", label, style="primary", shows=offer, code=approval.code, role=role)
    )
    return WaitingRequest(approval, offer, shortcuts, repositories)


def _is_routine(approval: Approval, offer: Offer) -> bool:
    """Returns whether the request can be granted as it stands, without taking a draft from another session."""
    context = offer.context
    if "obstacles" not in context or (approval.wants_exec and not context["may_exec"]):
        return False
    return all(obstacle.remedy != Remedy.TAKE_OVER for obstacle in context["obstacles"])


def _private_copy_button(approval: Approval, offer: Offer) -> SafeString:
    return action_button(
        "approval-approve",
        "Allow drafts" if approval.wants_draft else "Allow commands",
        style="primary",
        shows=offer,
        code=approval.code,
        remedy=[obstacle.remedy for obstacle in offer.context["obstacles"]],
        exec="on" if approval.wants_exec else "",
        allow="on" if approval.wants_draft else "",
    )


def _offered_repositories(form: ApprovalForm) -> list[Repository]:
    return repositories_for_drafts(form.get_approval())


def _repository_facts(repositories: list[Repository]) -> object:
    return [(repository.pk, repository.epoch, repository.policy.digest) for repository in repositories]


@action(ApprovalForm, Shows(_offered_repositories, _repository_facts))
def approval_allow_drafts(request: HttpRequest, form: ApprovalForm) -> Success:
    approval = form.get_approval()
    repositories = repositories_for_drafts(approval)
    if approval.kind != Approval.Kind.SESSION or not repositories:
        raise Refusal(Code.INVALID_ARGUMENT, "Drafts can't be allowed with this request. Answer it on its own page.")
    session = approve_with_drafts(approval=approval, repositories=repositories, actor=ADMIN)
    names = ", ".join(repository.name for repository in repositories)
    message = f"Approved {session.name}. It may work in drafts of {names} for {counted(ALLOWANCE_DAYS, 'day')}."
    return Success(message, reverse("admin:index"))
