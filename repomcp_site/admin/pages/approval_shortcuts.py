"""The buttons on Home that answer a request with its usual choices, in one click."""

from dataclasses import dataclass, field
from datetime import timedelta

from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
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
    offer: Offer | None = None
    shortcuts: list[SafeString] = field(default_factory=list)
    # The repositories that "Allow drafts" opens to a client that signs in.
    draft_repositories: list[Repository] = field(default_factory=list)
    # Whether the shortcut for a draft also covers later ones.
    gives_allowance: bool = False

    @property
    def read_only_repositories(self) -> list[Repository]:
        return [repository for repository in self.draft_repositories if not is_writable(repository)]


def waiting_requests(approvals: list[Approval]) -> list[WaitingRequest]:
    """Anyone can file a sign-in, so those that ask for the same things share one look at the database."""
    rows = []
    sign_in_choices: dict[tuple[str, ...], tuple[Offer, list[Repository]]] = {}
    for approval in approvals:
        if approval.kind == Approval.Kind.SESSION:
            asked = (approval.audience, *approval.scopes)
            if asked not in sign_in_choices:
                sign_in_choices[asked] = (offer_for(approval), repositories_for_drafts(approval))
            rows.append(_sign_in(approval, *sign_in_choices[asked]))
        elif approval.widens_workspace:
            rows.append(WaitingRequest(approval, offer_for(approval)))
        elif approval.wants_draft or approval.review:
            rows.append(_private_copy(approval))
        else:
            rows.append(WaitingRequest(approval))
    return rows


def _sign_in(approval: Approval, offer: Offer, repositories: list[Repository]) -> WaitingRequest:
    shortcuts = []
    if repositories:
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


def _gives_allowance(approval: Approval, offer: Offer) -> bool:
    """A new allowance replaces the one in force, so a shortcut gives one only if it takes nothing away."""
    current = offer.context["allowance"]
    if not approval.wants_draft or current is None:
        return approval.wants_draft
    ends_sooner = current.expires_at <= timezone.now() + timedelta(days=ALLOWANCE_DAYS)
    return approval.wants_exec and not current.exec and bool(ends_sooner)


def _private_copy(approval: Approval) -> WaitingRequest:
    offer = offer_for(approval)
    if not _is_routine(approval, offer):
        return WaitingRequest(approval)
    gives_allowance = _gives_allowance(approval, offer)
    label = "Allow this draft" if approval.wants_draft else "Allow commands"
    button = action_button(
        "approval-approve",
        "Allow drafts" if gives_allowance else label,
        style="primary",
        shows=offer,
        code=approval.code,
        remedy=[obstacle.remedy for obstacle in offer.context["obstacles"]],
        exec="on" if approval.wants_exec else "",
        allow="on" if gives_allowance else "",
    )
    return WaitingRequest(approval, offer, [button], gives_allowance=gives_allowance)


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
