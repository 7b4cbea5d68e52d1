"""Runs the MCP SDK's OAuth steps against our own server.

The SDK's ready-made clients tie what they store to the server's address, and so would ask for a new approval after
every change of port. Here each step discovers the current address, and builds the SDK's values from what we stored.
"""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar
from urllib.parse import parse_qsl, urlsplit

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Discovery,
    OAuthError,
    OAuthSteps,
    OAuthUnavailableError,
    PendingAuthorization,
    RegisteredClient,
    ServerSettings,
    StepContext,
    Tokens,
)

from repomcp_site.client.credentials import Credentials, SignInRequest
from repomcp_site.client.errors import connection_broken, server_refusal

Result = TypeVar("Result")

# Nothing listens here: the client reads the redirect's Location header and does not follow it.
_REDIRECT_URI = "http://127.0.0.1/callback"
_SETTINGS = ServerSettings(
    redirect_uri=_REDIRECT_URI,
    allow_fixed_redirect_uri=True,
    # `resource` holds the port, so a waiting request that named it would be refused after a change of port.
    authorization_params={"resource": None},
)
# A client that names no scope has asked for all of them, which lets the owner choose any role.
_SCOPES = ()
_STEPS = OAuthSteps()


class OAuthClient:
    """A blocking OAuth client for the repomcp server at `origin`. A method raises a Refusal if it fails."""

    def __init__(self, origin: str, client_name: str) -> None:
        self._context = StepContext(
            server_url=f"{origin}/mcp",
            client_name=client_name,
            settings=_SETTINGS,
            # The server speaks plain HTTP on loopback, so loading certificates would only cost time.
            http_client_factory=partial(httpx2.AsyncClient, trust_env=False, verify=False),
        )

    def start_sign_in(self) -> SignInRequest:
        """Registers a new client and builds its authorization request, which the caller must send."""
        return _run(self._start_sign_in)

    def finish_sign_in(self, request: SignInRequest, callback_url: str) -> Tokens:
        """Exchanges the code in the server's redirect for tokens."""
        return _run(partial(self._finish_sign_in, request, callback_url))

    def refresh(self, credentials: Credentials) -> str | None:
        """Returns a new access token, or None if the server no longer accepts the refresh token."""
        return _run(partial(self._refresh, credentials))

    async def _start_sign_in(self) -> SignInRequest:
        discovery = await _STEPS.discover(self._context)
        client = await _STEPS.get_client(self._context, discovery, _SCOPES)
        pending = await _STEPS.start_authorization(self._context, discovery, client, _SCOPES)
        query = urlsplit(pending.url).query
        return SignInRequest(client_id=client.client_id, verifier=pending.code_verifier, query=query)

    async def _finish_sign_in(self, request: SignInRequest, callback_url: str) -> Tokens:
        discovery = await _STEPS.discover(self._context)
        pending = PendingAuthorization(
            url=f"{discovery.authorization_server.authorization_endpoint}?{request.query}",
            # A request that 0.1.0 stored has no state.
            state=dict(parse_qsl(request.query)).get("state", ""),
            code_verifier=request.verifier,
            discovery=discovery,
            client=_registered_client(discovery, request.client_id),
            redirect_uri=_REDIRECT_URI,
            scopes=_SCOPES,
            # The server decides when a request expires.
            expires_at=math.inf,
        )
        return await _STEPS.finish_authorization(self._context, pending, callback_url)

    async def _refresh(self, credentials: Credentials) -> str | None:
        discovery = await _STEPS.discover(self._context)
        tokens = Tokens(
            # The SDK requires this field, but does not send it. We store no access token.
            access_token="unused",
            refresh_token=credentials.refresh_token,
            authorization_server=discovery.authorization_server,
            resource=discovery.resource,
            client=_registered_client(discovery, credentials.client_id),
        )
        try:
            # Our server does not rotate refresh tokens, so there is nothing new to store.
            refreshed = await _STEPS.refresh(self._context, tokens)
        except AuthorizationRequiredError:
            return None
        return refreshed.access_token


def _registered_client(discovery: Discovery, client_id: str) -> RegisteredClient:
    issuer = discovery.authorization_server.issuer
    return RegisteredClient(issuer=issuer, client_id=client_id, kind="dynamic", token_endpoint_auth_method="none")


def _run(step: Callable[[], Awaitable[Result]]) -> Result:
    """Runs an async OAuth step on its own thread and returns its result. Turns an OAuth error into a Refusal."""
    try:
        with start_blocking_portal() as portal:
            return portal.call(step)
    except OAuthError as error:
        if isinstance(error, OAuthUnavailableError) and error.response is None:
            raise connection_broken() from None
        raise server_refusal(error.error_code, error.description) from None
