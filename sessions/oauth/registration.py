"""Dynamic client registration. Registering gives no authority, and no token of any kind."""

import re
import time
from typing import Annotated, Literal
from urllib.parse import urlsplit

from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from oauth2_provider.models import Application, Grant, RefreshToken
from pydantic import AfterValidator, BaseModel, Field, ValidationError

from policies.base.signing import new_token
from policies.base.text import one_line
from sessions.models import Approval
from sessions.oauth.metadata import GRANT_TYPES, oauth_error

MAX_UNUSED_CLIENTS = 1000
EDITOR_SCHEMES = ("cursor", "vscode", "vscode-insiders", "windsurf", "zed")

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def _redirect_uri(uri: str) -> str:
    parts = urlsplit(uri)
    if not re.fullmatch(r"[!-~]{1,1000}", uri) or re.search(r"[#*\\<>\"]", uri) or "@" in parts.netloc:
        raise ValueError("must be a plain URL, with no fragment, wildcard or credentials")
    reachable = parts.scheme in ("https", *EDITOR_SCHEMES) or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
    if not reachable or not parts.hostname or parts.port == 0:
        raise ValueError(f"must use https, http on loopback, or one of {', '.join(EDITOR_SCHEMES)}")
    return uri


class Registration(BaseModel):
    redirect_uris: list[Annotated[str, AfterValidator(_redirect_uri)]] = Field(min_length=1, max_length=10)
    client_name: str | None = None
    grant_types: list[str] | None = None
    token_endpoint_auth_method: Literal["none", "client_secret_post", "client_secret_basic"] | None = None


@csrf_exempt
@require_POST
def register(request: HttpRequest) -> JsonResponse:
    try:
        wanted = Registration.model_validate_json(request.body)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        field = str(first["loc"][0]) if first["loc"] else "body"
        error = "invalid_redirect_uri" if field == "redirect_uris" else "invalid_client_metadata"
        return oauth_error(error, f"{field}: {one_line(first['msg'].removeprefix('Value error, '), 200)}")
    if wanted.grant_types and "authorization_code" not in wanted.grant_types:
        return oauth_error("invalid_client_metadata", "grant_types must include authorization_code.")
    method = wanted.token_endpoint_auth_method or "none"
    secret = "" if method == "none" else new_token("c")
    client = _create(wanted, secret)
    answer = {
        "client_id": client.client_id,
        "client_id_issued_at": int(time.time()),
        "client_name": client.name,
        "redirect_uris": wanted.redirect_uris,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
        **({"client_secret": secret, "client_secret_expires_at": 0} if secret else {}),
    }
    return JsonResponse(answer, status=201, headers={"Cache-Control": "no-store"})


def unused_clients() -> QuerySet[Application]:
    clients: QuerySet[Application] = Application.objects.filter(accesstoken=None)
    return (
        clients.exclude(pk__in=RefreshToken.objects.values("application"))
        .exclude(pk__in=Grant.objects.values("application"))
        .exclude(client_id__in=Approval.objects.filter(kind=Approval.Kind.SESSION).values("client_id"))
    )


@transaction.atomic
def _create(wanted: Registration, secret: str) -> Application:
    # The oldest make room, so a flood fills nothing and blocks nobody.
    surplus = list(unused_clients().order_by("-pk").values_list("pk", flat=True)[MAX_UNUSED_CLIENTS - 1 :])
    Application.objects.filter(pk__in=surplus).delete()
    return Application.objects.create(
        name=one_line((wanted.client_name or "").strip(), 100) or "Unnamed client",
        redirect_uris=" ".join(wanted.redirect_uris),
        client_type=Application.CLIENT_CONFIDENTIAL if secret else Application.CLIENT_PUBLIC,
        client_secret=secret or new_token("c"),
        authorization_grant_type=Application.GRANT_AUTHORIZATION_CODE,
        registration_source=Application.RegistrationSource.DCR,
    )
