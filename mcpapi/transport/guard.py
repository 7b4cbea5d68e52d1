"""Lets a request reach MCP only with a live token, and keeps one session's flood from the others."""

import logging
import time
from collections import Counter
from functools import partial

from django.db import DatabaseError, InterfaceError

from mcpapi.calls.request import AuthenticatedRequest
from mcpapi.calls.threads import run_in_auth_thread
from mcpapi.transport.asgi import Application, Receive, Scope, Send, header, not_found, reject_request
from policies import audit
from policies.base.signing import token_hash
from policies.refusal import Code
from sessions.access.lifecycle import LINK_PREFIX
from sessions.callers import AccessOff, Caller, Credential, Unauthenticated, authenticate, mark_seen
from sessions.oauth.listener_identity import SCOPE_KEY

MAX_REQUESTS_A_SESSION = 32
_RECORD_EVERY_S = 10

logger = logging.getLogger(__name__)


class Guard:
    def __init__(self, inner: Application) -> None:
        self._inner = inner
        self._in_flight = Counter[str]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        in_path = scope.get("url_route", {}).get("kwargs", {}).get("token")
        scheme, _, bearer = (header(scope, b"authorization") or "").partition(" ")
        token = in_path or (bearer.strip() if scheme.lower() == "bearer" else "")
        if in_path and not in_path.startswith(LINK_PREFIX):
            return await not_found(scope, receive, send)
        if not token:
            return await _challenge(scope, send, "This server needs a sign-in.", "")
        credential = Credential(token_hash(token), scope[SCOPE_KEY].audience)
        try:
            caller = await run_in_auth_thread(partial(_admit, credential))
        except Unauthenticated as refusal:
            if in_path:
                return await not_found(scope, receive, send)
            return await _challenge(scope, send, refusal.message, 'error="invalid_token", ')
        except AccessOff as refusal:
            return await reject_request(scope, send, 403, "access_denied", refusal.message)
        except (DatabaseError, InterfaceError):
            return await reject_request(
                scope, send, 503, "temporarily_unavailable", "The database can't be read just now."
            )
        await self._pass_on(
            {**scope, "admission": AuthenticatedRequest(credential, scope[SCOPE_KEY], caller)}, receive, send
        )

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        session = scope["admission"].caller.session
        if self._in_flight[session.pk] >= MAX_REQUESTS_A_SESSION:
            await run_in_auth_thread(partial(record_refusal, session.actor, Code.BUSY, "too many requests at once"))
            problem = f"This session has {MAX_REQUESTS_A_SESSION} requests under way. Wait for them."
            return await reject_request(scope, send, 429, "too_many_requests", problem, {"retry-after": "1"})
        self._in_flight[session.pk] += 1
        try:
            await self._inner(scope, receive, send)
        finally:
            self._in_flight -= Counter([session.pk])


_last_recorded: dict[tuple[str, str], float] = {}


def record_refusal(actor: audit.Actor, code: Code, detail: str) -> None:
    """For a request that never became a call. One row stands for a burst, so that a flood can't fill the disk."""
    key, now = (actor.session_id, detail), time.monotonic()
    if key not in _last_recorded or now - _last_recorded[key] > _RECORD_EVERY_S:
        _last_recorded[key] = now
        try:
            audit.record(actor=actor, tool="request", outcome=code, detail=detail)
        except DatabaseError as error:
            logger.error("A refusal could not be recorded: %s", error)


def _admit(credential: Credential) -> Caller:
    try:
        caller = authenticate(credential)
    except (Unauthenticated, AccessOff) as refusal:
        reason = "access is off" if isinstance(refusal, AccessOff) else "token unknown, expired or revoked"
        record_refusal(refusal.actor, refusal.code, reason)
        raise
    try:
        mark_seen(caller.session)
    except DatabaseError as error:
        logger.error("A session's last use could not be noted: %s", error)
    return caller


async def _challenge(scope: Scope, send: Send, description: str, error: str) -> None:
    metadata = f"{scope[SCOPE_KEY].issuer}/.well-known/oauth-protected-resource/mcp"
    challenge = {"www-authenticate": f'Bearer {error}resource_metadata="{metadata}"'}
    await reject_request(scope, send, 401, "invalid_token", description, challenge)
