from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from whitenoise.middleware import WhiteNoiseMiddleware

# Unfold's Alpine evaluates its own attributes. No page loads anything from another host.
_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'; form-action 'self'; base-uri 'none'; object-src 'none'"
)


def content_security(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        response.headers.setdefault("Content-Security-Policy", _POLICY)
        return response

    return middleware


class StaticFiles(WhiteNoiseMiddleware):  # type: ignore[misc]
    """Answers with the bytes, because Django's ASGI handler warns about each file that is streamed to it."""

    def __call__(self, request: HttpRequest) -> Any:
        response = super().__call__(request)
        if request.path.startswith(settings.STATIC_URL) and response.streaming:
            whole = HttpResponse(b"".join(response), status=response.status_code, headers=dict(response.headers))
            if response.file_to_stream:
                response.file_to_stream.close()
            return whole
        return response
