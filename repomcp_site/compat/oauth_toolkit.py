"""Overrides of django-oauth-toolkit's private methods, where it has no setting or public hook."""

from datetime import timedelta
from typing import Any

from django.utils import timezone
from oauth2_provider.models import AccessToken, Grant

from policies import audit
from policies.base.signing import token_hash
from sessions.models import Session
from sessions.oauth.validator import Validator

_ACCESS_TOKENS_PER_SESSION = 32


class PatchedValidator(Validator):
    """The server's OAuth validator, with overrides of how django-oauth-toolkit loads clients and stores tokens.

    In every method, `request` is oauthlib's request, not Django's.
    """

    def _load_application(self, client_id: str | None, request: Any) -> Any:
        """Returns the registered client with this id, or None if it is unknown or the id has a NUL character.

        PostgreSQL can't look up a NUL. The toolkit handles psycopg2's error for that, but not psycopg 3's.
        """
        if client_id and "\0" in client_id:
            return None
        return super()._load_application(client_id, request)

    def _create_authorization_code(self, request: Any, code: dict[str, str], expires: Any = None) -> Grant:
        """Stores the code as a hash, bound to the session's audience. The toolkit would store it in plain text."""
        request.resource = [request.user.agent_session.audience]
        return super()._create_authorization_code(request, {"code": token_hash(code["code"])}, expires)

    def _check_and_set_request_resource(self, request: Any) -> None:
        """Sets `request.resource` to the session's audience, the server URL that its tokens are for. Checks nothing.

        The toolkit compares `resource` parameters exactly, but clients write this server's URL in several ways.
        The views have already checked the parameter against all of them.
        """
        request.resource = [request.user.agent_session.audience]

    def _save_bearer_token(self, token: dict[str, Any], request: Any, *args: Any, **kwargs: Any) -> None:
        """Saves the issued tokens. A first sign-in also clears the session's expiry and is recorded in the audit log.

        A refresh adds an access token, where the toolkit would replace the previous one. Clients retry refreshes and
        run them in parallel, so that one may still be in use.
        """
        if request.grant_type == "refresh_token":
            self._add_access_token(token, request)
            return
        super()._save_bearer_token(token, request, *args, **kwargs)
        session = request.user.agent_session
        # An approved session expires only if its client never collects the tokens.
        Session.objects.filter(pk=session.pk).update(expires_at=None)
        audit.record(actor=session.actor, tool="sign-in")

    def _add_access_token(self, token: dict[str, Any], request: Any) -> None:
        """Saves a new access token for the same refresh token, and deletes the session's oldest beyond the limit."""
        self._check_and_set_request_resource(request)
        expires = timezone.now() + timedelta(seconds=token["expires_in"])
        refresh_token = request.refresh_token_instance
        refresh_token.access_token = self._create_access_token(expires, request, token)
        refresh_token.save(update_fields=["access_token", "updated"])
        newest_first = AccessToken.objects.filter(user=request.user).order_by("-pk").values_list("pk", flat=True)
        AccessToken.objects.filter(pk__in=list(newest_first[_ACCESS_TOKENS_PER_SESSION:])).delete()
