"""The database and the channel layer: embedded by default, or named by a URL."""

import hashlib
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from policies.refusal import Code, Refusal


def database(url: str, state: Path) -> dict[str, Any]:
    if not url:
        pragmas = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"
        options = {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": pragmas}
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": state / "repomcp.sqlite3", "OPTIONS": options}
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        parts, port = urlsplit(""), None
    if parts.scheme not in ("postgres", "postgresql") or not parts.path.strip("/"):
        raise Refusal(
            Code.INVALID_ARGUMENT, "REPOMCP_DATABASE_URL must look like postgresql://user:password@host/name."
        )
    if find_spec("psycopg") is None:
        raise Refusal(
            Code.UNAVAILABLE, "REPOMCP_DATABASE_URL needs the postgres extra. Install '.[postgres]' from the clone."
        )
    return {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": unquote(parts.path[1:]),
        "USER": unquote(parts.username or ""),
        "PASSWORD": unquote(parts.password or ""),
        "HOST": unquote(parts.netloc.rpartition("@")[2].removesuffix(f":{port}").strip("[]")),
        "PORT": port or "",
        "OPTIONS": {"connect_timeout": 10, **dict(parse_qsl(parts.query))},
    }


def channel_layer(url: str, secret_key: str) -> dict[str, Any]:
    if not url:
        return {"BACKEND": "channels.layers.InMemoryChannelLayer"}
    if not url.startswith(("redis://", "rediss://")):
        raise Refusal(Code.INVALID_ARGUMENT, "REPOMCP_REDIS_URL must look like redis://127.0.0.1:6379/0.")
    # With any socket timeout, an idle receive fails.
    host = {"address": url, "socket_timeout": None, "socket_connect_timeout": 2}
    return {
        "BACKEND": "channels_redis.core.RedisChannelLayer",
        "CONFIG": {"hosts": [host], "prefix": redis_prefix(secret_key)},
    }


def redis_prefix(secret_key: str) -> str:
    """Keeps two installs apart on one Redis."""
    return "repomcp-" + hashlib.sha256(f"redis {secret_key}".encode()).hexdigest()[:12]
