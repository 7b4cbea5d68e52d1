"""Middleware of the admin listener."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from whitenoise.middleware import WhiteNoiseMiddleware

from repomcp_site.install.disk_space import make_room_for_owner

# No page loads anything from another host. Unfold's Alpine.js needs 'unsafe-eval' to evaluate its attributes.
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'; form-action 'self'; base-uri 'none'; object-src 'none'"
)


def keep_path_secret(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Sends the admin's cookies only to a request that already knows its path, because each cookie names that path.

    Django renews or deletes a malformed cookie on any URL, and every listener uses this chain of middleware.
    """

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if not request.path.startswith(settings.SESSION_COOKIE_PATH):
            for name, cookie in list(response.cookies.items()):
                if cookie["path"] == settings.SESSION_COOKIE_PATH:
                    del response.cookies[name]
        return response

    return middleware


def content_security(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Adds the Content-Security-Policy header to every response that has none."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", _CONTENT_SECURITY_POLICY)
        return response

    return middleware


def room_for_owner(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Lets the owner sign in and press buttons on a full disk. Only the owner knows the admin's path."""

    def middleware(request: HttpRequest) -> HttpResponse:
        if request.path.startswith(f"/{settings.ADMIN_PATH}/") and "X-Live" not in request.headers:
            make_room_for_owner()
        return get_response(request)

    return middleware


class StaticFiles(WhiteNoiseMiddleware):  # type: ignore[misc]
    """Serves static files without streaming, because Django's ASGI handler warns about each synchronous stream."""

    def __call__(self, request: HttpRequest) -> Any:
        response = super().__call__(request)
        if request.path.startswith(settings.STATIC_URL) and response.streaming:
            buffered = HttpResponse(b"".join(response), status=response.status_code, headers=dict(response.headers))
            if response.file_to_stream:
                response.file_to_stream.close()
            return buffered
        return response
