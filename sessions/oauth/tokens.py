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
    """Exchanges an authorization code or a refresh token for an access token."""

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        listener = listener_of(request)
        if error := _check_form(request):
            return error
        if request.POST.get("grant_type") not in GRANT_TYPES:
            return oauth_error("unsupported_grant_type", f"Use {' or '.join(GRANT_TYPES)}.")
        if not all(map(listener.accepts_resource, request.POST.getlist("resource"))):
            return oauth_error("invalid_target", f"Tokens from here are only for {listener.resource}.")
        if not access_is_on():
            # Not invalid_grant, which would make the client discard its refresh token.
            return oauth_error("temporarily_unavailable", "The owner has turned agent access off.", 503)
        # The validator gets oauthlib's request, not Django's, and META becomes that request's headers.
        request.META[AUDIENCE_HEADER] = listener.audience
        with transaction.atomic():
            response: HttpResponse = super().post(request, *args, **kwargs)
        return response


class Revoke(RevokeTokenView):  # type: ignore[misc]
    """Lets a client sign out, by revoking the session that one of its tokens belongs to."""

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if error := _check_form(request):
            return error
        response: HttpResponse = super().post(request, *args, **kwargs)
        return response


def _check_form(request: HttpRequest) -> HttpResponse | None:
    """Returns an error response unless the parameters are a form of printable ASCII in the body."""
    if request.content_type != "application/x-www-form-urlencoded" or request.META.get("QUERY_STRING"):
        return oauth_error("invalid_request", "Send the parameters as a form, in the body.")
    for name, value in request.POST.items():
        text = f"{name}={value}"
        if not (text.isascii() and text.isprintable()):
            return oauth_error("invalid_request", "Parameters must be printable ASCII.")
    return None
