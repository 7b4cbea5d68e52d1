"""The page that a client opens. It has no form and no script: the owner decides elsewhere."""

import re
import secrets
from typing import Any
from urllib.parse import urlencode

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views import View
from oauth2_provider.exceptions import FatalClientError, OAuthToolkitError
from oauth2_provider.views.mixins import OAuthLibMixin

from policies.base.signing import sign
from policies.rules.permissions import Permission
from sessions.access import approvals
from sessions.access.switch import access_is_on
from sessions.callers import AccessOff
from sessions.models import Approval
from sessions.oauth.listener_identity import listener_of

_REFRESH_S = 1
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}
_ENDINGS = {
    "denied": "The owner denied this request.",
    "cancelled": "The owner turned agent access off.",
    "expired": "The request expired before the owner answered.",
}


class Authorize(OAuthLibMixin, View):  # type: ignore[misc]
    http_method_names = ["get"]

    def get(self, request: HttpRequest) -> HttpResponse:
        # Any web page can make a browser fetch this as an image; only a visit may file a request.
        if request.headers.get("Sec-Fetch-Dest", "document") != "document" and "Sec-Fetch-Site" in request.headers:
            return _page(request, status=403, problem="Open this address in a browser tab.")
        try:
            scopes, credentials = self.validate_authorization_request(request)
        except (FatalClientError, ValueError):
            problem = "This client or its redirect address is not registered here. Connect again from the client."
            return _page(request, status=400, problem=problem)
        except OAuthToolkitError as refused:
            error = refused.oauthlib_error
            return _back_to_client(request, error.redirect_uri, error=error.error, error_description=error.description)
        if fault := _fault(request, credentials):
            return _back_to_client(request, credentials["redirect_uri"], error=fault[0], error_description=fault[1])
        cookie_name = "repomcp_wait_" + sign("waiting page", request.META["QUERY_STRING"])[:12]
        approval = Approval.objects.filter(
            request_digest=_digest(request, request.COOKIES.get(cookie_name, ""))
        ).first()
        if approval is None:
            return _file(request, scopes, credentials, cookie_name)
        return self._answer(request, approval, scopes, credentials)

    @transaction.atomic
    def _answer(self, request: HttpRequest, approval: Approval, scopes: list[str], credentials: Any) -> HttpResponse:
        if approval.state == "pending":
            if not approval.revisited:
                Approval.objects.filter(pk=approval.pk).update(revisited=True)
            return _page(request, approval=approval)
        if not approvals.claim_answer(approval):
            return _page(request, status=410, problem="This sign-in has been used. Connect again from the client.")
        state = (
            "expired" if approval.expires_at <= timezone.now() else approval.state if access_is_on() else "cancelled"
        )
        if state != "approved" or approval.session is None:
            description = _ENDINGS.get(state, _ENDINGS["denied"])
            return _back_to_client(request, approval.redirect_uri, error="access_denied", error_description=description)
        request.user = approval.session.user
        granted = " ".join(dict.fromkeys([*approval.scopes, *scopes]))
        location = self.create_authorization_response(request, granted, credentials, allow=True)[0]
        return _redirect(request, location, {})


def _fault(request: HttpRequest, credentials: dict[str, Any]) -> tuple[str, str] | None:
    listener, challenge = listener_of(request), credentials.get("code_challenge") or ""
    if credentials.get("code_challenge_method") != "S256" or not re.fullmatch(r"[\w.~-]{43,128}", challenge, re.ASCII):
        return "invalid_request", "PKCE with code_challenge_method S256 is required."
    if request.GET.get("response_mode", "query") != "query" or {"nonce", "claims"} & set(credentials):
        return "invalid_request", "Only the plain authorization code flow is offered."
    if not all(map(listener.is_named_by, request.GET.getlist("resource"))):
        return "invalid_target", f"Tokens from here are only for {listener.resource}."
    return None


def _file(request: HttpRequest, scopes: list[str], credentials: dict[str, Any], cookie_name: str) -> HttpResponse:
    secret = secrets.token_urlsafe(32)
    try:
        approval = approvals.file_request(
            kind=Approval.Kind.SESSION,
            client=credentials["request"].client.name,
            request_digest=_digest(request, secret),
            client_id=credentials["client_id"],
            redirect_uri=credentials["redirect_uri"],
            scopes=[each for each in Permission.values if each in scopes] or Permission.values,
            audience=listener_of(request).audience,
        )
    except AccessOff:
        description = _ENDINGS["cancelled"]
        return _back_to_client(
            request, credentials["redirect_uri"], error="access_denied", error_description=description
        )
    response = _page(request, approval=approval)
    secure, lifetime = listener_of(request).issuer.startswith("https:"), 3 * approvals.LIFETIME
    response.set_cookie(cookie_name, secret, lifetime, path=request.path, secure=secure, httponly=True, samesite="Lax")
    return response


def _digest(request: HttpRequest, cookie: str) -> str:
    """Ties an approval to these exact parameters, on this listener, in this browser."""
    return sign("sign-in", request.META["QUERY_STRING"], listener_of(request).audience, cookie)


def _page(
    request: HttpRequest, *, status: int = 200, approval: Approval | None = None, problem: str = ""
) -> HttpResponse:
    context = {"approval": approval, "problem": problem, "refresh_s": _REFRESH_S}
    response = render(request, "oauth/waiting.html", context, status=status)
    for name, value in _HEADERS.items():
        response[name] = value
    if approval is not None:
        # The built-in client shows this code to the owner, and has no browser to read the page with.
        response["Repomcp-Approval-Code"] = approval.code
    return response


def _back_to_client(request: HttpRequest, redirect_uri: str, **error: str) -> HttpResponse:
    state = {"state": request.GET["state"]} if "state" in request.GET else {}
    return _redirect(request, redirect_uri, {**error, **state})


def _redirect(request: HttpRequest, uri: str, parameters: dict[str, str]) -> HttpResponse:
    query = urlencode({**parameters, "iss": listener_of(request).issuer})
    return HttpResponse(status=302, headers={**_HEADERS, "Location": f"{uri}{'&' if '?' in uri else '?'}{query}"})
