"""Restricts django-oauth-toolkit to authorization codes that the owner approved, and to refreshing their tokens."""

from typing import Any

from oauth2_provider.oauth2_validators import OAuth2Validator

from policies.base.signing import new_token, token_hash
from sessions.access.lifecycle import revoke_session
from sessions.models import Session
from sessions.oauth.metadata import GRANT_TYPES, OFFLINE_ACCESS

# The token view passes the listener's audience to the validator under this key.
AUDIENCE_HEADER = "REPOMCP_AUDIENCE"


def new_access_token(request: Any) -> str:
    return new_token("a")


def new_refresh_token(request: Any) -> str:
    return new_token("r")


class Validator(OAuth2Validator):  # type: ignore[misc]
    """The OAuth validator, which gives tokens only to active, approved sessions and looks codes up by their hash.

    In its hooks, `request` is oauthlib's request, not Django's. The class is not complete alone: the settings name
    its subclass in repomcp_site.compat.oauth_toolkit, which overrides the private methods that store codes and tokens.
    """

    def validate_grant_type(self, client_id: str, grant_type: str, *args: Any, **kwargs: Any) -> bool:
        return grant_type in GRANT_TYPES

    def validate_code(self, client_id: str, code: str, client: Any, request: Any, *args: Any, **kwargs: Any) -> bool:
        return super().validate_code(client_id, token_hash(code), client, request) and _may_get_tokens(request)

    def validate_refresh_token(self, refresh_token: str, client: Any, request: Any, *args: Any, **kwargs: Any) -> bool:
        return super().validate_refresh_token(refresh_token, client, request) and _may_get_tokens(request)

    def get_original_scopes(self, refresh_token: str, request: Any, *args: Any, **kwargs: Any) -> list[str]:
        """Returns the scopes that a refresh may ask for: those of the session."""
        return [*request.user.agent_session.scopes, OFFLINE_ACCESS]

    def revoke_token(self, token: str, token_type_hint: str, request: Any, *args: Any, **kwargs: Any) -> None:
        """Revokes the token's whole session, because a client that revokes a token is signing out."""
        checksum = token_hash(token)
        for relation in ("user__oauth2_provider_accesstoken", "user__oauth2_provider_refreshtoken"):
            has_token = {f"{relation}__token_checksum": checksum, f"{relation}__application": request.client}
            for session in Session.objects.filter(**has_token):
                revoke_session(session=session, actor=session.actor)

    # Authorization codes are stored as hashes, like tokens. So each method that looks one up hashes it first.

    def confirm_redirect_uri(self, client_id: str, code: str, *args: Any, **kwargs: Any) -> bool:
        return bool(super().confirm_redirect_uri(client_id, token_hash(code), *args, **kwargs))

    def invalidate_authorization_code(self, client_id: str, code: str, *args: Any, **kwargs: Any) -> None:
        super().invalidate_authorization_code(client_id, token_hash(code), *args, **kwargs)

    def get_code_challenge(self, code: str, request: Any) -> Any:
        return super().get_code_challenge(token_hash(code), request)

    def get_code_challenge_method(self, code: str, request: Any) -> Any:
        return super().get_code_challenge_method(token_hash(code), request)


def _may_get_tokens(request: Any) -> bool:
    """Returns whether the user's session is active, and was approved for the listener that the request came through."""
    session = Session.objects.active().filter(user=request.user).first()
    return session is not None and session.audience == request.headers[AUDIENCE_HEADER]
