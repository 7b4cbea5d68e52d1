"""Signs values with this install's secret key, and creates and hashes tokens."""

import hashlib
import hmac
import json
import secrets

from django.conf import settings


def sign(purpose: str, *values: object) -> str:
    """Returns an HMAC of the values, in hex. `purpose` keeps a signature for one use from being valid for another."""
    message = json.dumps([purpose, *values], separators=(",", ":"))
    return hmac.digest(settings.SECRET_KEY.encode(), message.encode(), "sha256").hex()


def new_token(kind: str) -> str:
    """Returns a random token that starts with `rmcp_<kind>_`, a prefix that secret masking recognises."""
    return f"rmcp_{kind}_{secrets.token_urlsafe(32)}"


def token_hash(token: str) -> str:
    """Returns the token's SHA-256 in hex, which is stored instead of the token."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
