"""The policy editor, with a preview on the real tree."""

import difflib
import json
import re
from typing import Any

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from policies.audit import ADMIN
from policies.refusal import Code, Refusal
from policies.rules.document import PolicyDocument
from policies.rules.loading import parse_policy
from policies.rules.presets import TEMPLATES
from repomcp_site.admin.pages.repositories import posted_repository
from repomcp_site.admin.site import action, given, page, show
from repos.checkout import registry
from repos.checkout.policy_preview import HIDDEN, READABLE, WRITABLE, preview_policy
from repos.models import Repository
from sessions.models import Workspace

_PATHS_SHOWN = 100
_ORDER = (WRITABLE, READABLE, HIDDEN)


@page("repositories/<int:repository_id>/policy/", "policy")
@require_http_methods(["GET", "POST"])
def editor(request: HttpRequest, repository_id: int) -> HttpResponse:
    """A POST here only previews."""
    repository = get_object_or_404(Repository.objects.select_related("policy"), pk=repository_id)
    template = TEMPLATES.get(given(request, "template"))
    typed = request.POST.get("document") if template is None else None
    return _editor(request, repository, _as_text(template or repository.policy.parsed) if typed is None else typed)


@action
def policy_set(request: HttpRequest) -> tuple[str, str] | HttpResponse:
    text = request.POST.get("document", "")
    try:
        with transaction.atomic():
            if (repository := posted_repository(request)).policy.digest != given(request, "saved_digest"):
                raise Refusal(
                    Code.CONFLICT, "The policy changed while you were editing. Check the preview, then save again."
                )
            changed = registry.set_policy(repository=repository, policy=parse_policy(text), actor=ADMIN)
    except Refusal as refusal:
        return _editor(request, posted_repository(request), text, refusal.message)
    message = "Saved the policy. Its open workspaces have ended." if changed else "Saved. The policy means what it did."
    return message, reverse("admin:policy", args=[repository.pk])


def _editor(request: HttpRequest, repository: Repository, text: str, problem: str = "") -> HttpResponse:
    preview = None
    try:
        preview = _preview(repository, parse_policy(text))
    except Refusal as refusal:
        problem = refusal.message
    context = {
        "repository": repository,
        "text": text,
        "problem": problem,
        "preview": preview,
        "presets": list(TEMPLATES),
    }
    return show(request, "policy", f"Policy of {repository.name}", **context)


def _preview(repository: Repository, policy: PolicyDocument) -> dict[str, Any]:
    found, saved = preview_policy(registry.open_checkout(repository), policy), repository.policy.parsed
    groups = sorted(found.groups.items(), key=lambda group: (_ORDER.index(group[0][0]), -len(group[1])))
    changed = policy.digest != saved.digest
    lines = difflib.unified_diff(_as_text(saved).split("\n"), _as_text(policy).split("\n"), lineterm="", n=2)
    return {
        "totals": [(access, sum(len(paths) for (each, _), paths in groups if each == access)) for access in _ORDER],
        "groups": [{"access": access, "reason": reason, **_sample(paths)} for (access, reason), paths in groups],
        "differences": [{"before": a, "after": b, **_sample(paths)} for (a, b), paths in found.differences.items()],
        "secrets": _sample([f"{path} ({count})" for path, count in found.secrets]),
        "masks": policy.mask_secrets,
        "unscanned": found.unscanned,
        "changed": changed,
        "diff": list(lines)[2:400],
        "ending": Workspace.objects.live().filter(repository=repository).select_related("session") if changed else (),
    }


def _sample(paths: list[str]) -> dict[str, Any]:
    return {"count": len(paths), "paths": paths[:_PATHS_SHOWN], "more": max(len(paths) - _PATHS_SHOWN, 0)}


def _as_text(policy: PolicyDocument) -> str:
    text = json.dumps(policy.as_json(), indent=2, ensure_ascii=False)
    # A list of one pattern stays on its key's line.
    return re.sub(r'\[\n\s*("[^\n]*")\n\s*\]', r"[\1]", text)
