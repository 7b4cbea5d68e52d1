"""The URLconf of the agent and tunnel listeners: the OAuth routes and JSON errors, without the admin."""

from django.http import HttpRequest, JsonResponse

from sessions.oauth.metadata import oauth_error
from sessions.oauth.urls import urlpatterns as urlpatterns


def handler400(request: HttpRequest, exception: Exception) -> JsonResponse:
    return oauth_error("invalid_request", "The request is malformed or too large.")


def handler404(request: HttpRequest, exception: Exception) -> JsonResponse:
    return oauth_error("not_found", "There is nothing at this address.", 404)


def handler500(request: HttpRequest) -> JsonResponse:
    return oauth_error("server_error", "repomcp failed on this request. Its log has the cause.", 500)
