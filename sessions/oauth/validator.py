"""Narrows the toolkit to what we offer: codes that an approval produced, and their refresh."""

from datetime import timedelta
from typing import Any

from django.utils import timezone
from oauth2_provider.models import AccessToken, Grant
from oauth2_provider.oauth2_validators import OAuth2Validator

from policies import audit
from policies.base.signing import new_token, token_hash
from sessions.access.lifecycle import revoke_session
from sessions.models import Session
from sessions.oauth.metadata import GRANT_TYPES, OFFLINE_ACCESS

AUDIENCE_HEADER = "REPOMCP_AUDIENCE"
_ACCESS_TOKENS_KEPT = 32


def new_access_token(request: Any) -> str:
    return new_token("a")


def new_refresh_token(request: Any) -> str:
    return new_token("r")


class Validator(OAuth2Validator):  # type: ignore[misc]
    def validate_grant_type(self, client_id: str, grant_type: str, *args: Any, **kwargs: Any) -> bool:
        return grant_type in GRANT_TYPES

    def _load_application(self, client_id: str | None, request: Any) -> Any:
        # PostgreSQL refuses to look a NUL up.
        return None if "\0" in (client_id or "") else super()._load_application(client_id, request)

    def validate_code(self, client_id: str, code: str, client: Any, request: Any, *args: Any, **kwargs: Any) -> bool:
        return super().validate_code(client_id, token_hash(code), client, request) and _may_have_tokens(request)

    def validate_refresh_token(self, refresh_token: str, client: Any, request: Any, *args: Any, **kwargs: Any) -> bool:
        return super().validate_refresh_token(refresh_token, client, request) and _may_have_tokens(request)

    def get_original_scopes(self, refresh_token: str, request: Any, *args: Any, **kwargs: Any) -> list[str]:
        return [*request.user.agent_session.scopes, OFFLINE_ACCESS]

    def revoke_token(self, token: str, token_type_hint: str, request: Any, *args: Any, **kwargs: Any) -> None:
        """A client that gives up a token is signing out."""
        checksum, sessions = token_hash(token), Session.objects.all()
        for kind in ("oauth2_provider_accesstoken", "oauth2_provider_refreshtoken"):
            held = {f"user__{kind}__token_checksum": checksum, f"user__{kind}__application": request.client}
            for session in sessions.filter(**held):
                revoke_session(session=session, actor=session.actor)

    # Codes are stored as hashes, like tokens.

    def confirm_redirect_uri(self, client_id: str, code: str, *args: Any, **kwargs: Any) -> bool:
        return bool(super().confirm_redirect_uri(client_id, token_hash(code), *args, **kwargs))

    def invalidate_authorization_code(self, client_id: str, code: str, *args: Any, **kwargs: Any) -> None:
        super().invalidate_authorization_code(client_id, token_hash(code), *args, **kwargs)

    def get_code_challenge(self, code: str, request: Any) -> Any:
        return super().get_code_challenge(token_hash(code), request)

    def get_code_challenge_method(self, code: str, request: Any) -> Any:
        return super().get_code_challenge_method(token_hash(code), request)

    def _create_authorization_code(self, request: Any, code: dict[str, str], expires: Any = None) -> Grant:
        request.resource = [request.user.agent_session.audience]
        return super()._create_authorization_code(request, {"code": token_hash(code["code"])}, expires)

    def _check_and_set_request_resource(self, request: Any) -> None:
        request.resource = [request.user.agent_session.audience]

    def _save_bearer_token(self, token: dict[str, Any], request: Any, *args: Any, **kwargs: Any) -> None:
        if request.grant_type == "refresh_token":
            self._add_access_token(token, request)
            return
        super()._save_bearer_token(token, request, *args, **kwargs)
        session = request.user.agent_session
        Session.objects.filter(pk=session.pk).update(expires_at=None)
        audit.record(actor=session.actor, tool="sign-in")

    def _add_access_token(self, token: dict[str, Any], request: Any) -> None:
        """Clients retry a refresh and race on it, so it neither rotates nor ends the tokens before it."""
        self._check_and_set_request_resource(request)
        newest = self._create_access_token(timezone.now() + timedelta(seconds=token["expires_in"]), request, token)
        request.refresh_token_instance.access_token = newest
        request.refresh_token_instance.save(update_fields=["access_token", "updated"])
        held = AccessToken.objects.filter(user=request.user).order_by("-pk").values_list("pk", flat=True)
        AccessToken.objects.filter(pk__in=list(held[_ACCESS_TOKENS_KEPT:])).delete()


def _may_have_tokens(request: Any) -> bool:
    session = Session.objects.active().filter(user=request.user).first()
    return session is not None and session.audience == request.headers[AUDIENCE_HEADER]
