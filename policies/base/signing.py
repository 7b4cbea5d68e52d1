"""Keyed digests under this install's secret, and the hashes that stand in for tokens."""

import hashlib
import hmac
import json
import secrets

from django.conf import settings


def sign(purpose: str, *values: object) -> str:
    message = json.dumps([purpose, *values], separators=(",", ":"))
    return hmac.digest(settings.SECRET_KEY.encode(), message.encode(), "sha256").hex()


def new_token(kind: str) -> str:
    """The prefix lets masking find a token of ours wherever it turns up."""
    return f"rmcp_{kind}_{secrets.token_urlsafe(32)}"


def token_hash(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
