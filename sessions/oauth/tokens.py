"""The token and revocation endpoints."""

from typing import Any

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from oauth2_provider.views import RevokeTokenView, TokenView

from sessions.access.switch import access_is_on
from sessions.oauth.listener_identity import listener_of
from sessions.oauth.metadata import GRANT_TYPES, oauth_error
from sessions.oauth.validator import AUDIENCE_HEADER


class Token(TokenView):  # type: ignore[misc]
    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        listener = listener_of(request)
        if problem := malformed(request):
            return problem
        if request.POST.get("grant_type") not in GRANT_TYPES:
            return oauth_error("unsupported_grant_type", f"Use {' or '.join(GRANT_TYPES)}.")
        if not all(map(listener.is_named_by, request.POST.getlist("resource"))):
            return oauth_error("invalid_target", f"Tokens from here are only for {listener.resource}.")
        if not access_is_on():
            # Not invalid_grant, on which a client throws its refresh token away.
            return oauth_error("temporarily_unavailable", "The owner has turned agent access off.", 503)
        request.META[AUDIENCE_HEADER] = listener.audience
        with transaction.atomic():
            response: HttpResponse = super().post(request, *args, **kwargs)
        return response


class Revoke(RevokeTokenView):  # type: ignore[misc]
    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        response: HttpResponse = malformed(request) or super().post(request, *args, **kwargs)
        return response


def malformed(request: HttpRequest) -> HttpResponse | None:
    if request.content_type != "application/x-www-form-urlencoded" or request.META.get("QUERY_STRING"):
        return oauth_error("invalid_request", "Send the parameters as a form, in the body.")
    if not all(text.isascii() and text.isprintable() for pair in request.POST.items() for text in map(str, pair)):
        return oauth_error("invalid_request", "Parameters must be printable ASCII.")
    return None
