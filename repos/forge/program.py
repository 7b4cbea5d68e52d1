"""The one place where gh and glab run."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from policies.refusal import Code, Refusal
from policies.rules.document import MIB
from repos.forge.vocabulary import ForgeError
from repos.git.remotes import named_hosts
from repos.system.programs import run_program

TIMEOUT_S = 15
_SIGNED_OUT_STATUS = 4
_QUIET = {"NO_COLOR": "1", "GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false"}
_QUIET |= {"GLAB_CHECK_UPDATE": "false", "GLAB_SEND_TELEMETRY": "false", "GLAB_NO_PROMPT": "1", "DO_NOT_TRACK": "1"}
# The programs send these to whichever host they are pointed at, and a remote can name any.
_UNBOUND_TOKENS = (
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITLAB_TOKEN",
    "GITLAB_ACCESS_TOKEN",
    "OAUTH_TOKEN",
)

_deadline = ContextVar("forge deadline", default=float("inf"))


@contextmanager
def forge_deadline(deadline: float) -> Iterator[None]:
    """However many requests are made in here, they end by then."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def run_forge(name: str, host: str, *arguments: str) -> str:
    if (program := shutil.which(name)) is None:
        raise ForgeError(f"{name} is not installed.", local=True)
    timeout_s = min(TIMEOUT_S, _deadline.get() - time.monotonic())
    trusted = host in ("github.com", "gitlab.com", *named_hosts())
    dropped = ("GH_FORCE_TTY", "CLICOLOR_FORCE", *(() if trusted else _UNBOUND_TOKENS))
    environment = {key: value for key, value in {**os.environ, **_QUIET}.items() if key not in dropped}
    try:
        finished = run_program([program, *arguments], environment=environment, timeout_s=timeout_s, limit=64 * MIB)
    except Refusal as refusal:
        raise ForgeError(f"{name} {'timed out' if refusal.code == Code.TIMEOUT else 'gave too much output'}.") from None
    except OSError:
        raise ForgeError(f"{name} could not start.") from None
    if finished.code:
        raise _failure(name, host, finished.code, finished.errors.decode(errors="replace").lower())
    return finished.output.decode(errors="replace")


def forge_json(name: str, host: str, kind: type, *arguments: str) -> Any:
    """Pages of a list, which come one after another, are joined."""
    rest, decoder, values = run_forge(name, host, *arguments).strip(), json.JSONDecoder(), []
    try:
        while rest:
            value, end = decoder.raw_decode(rest)
            values.append(value)
            rest = rest[end:].lstrip()
    except (ValueError, RecursionError):
        values = []
    if not values or not all(isinstance(value, kind) for value in values):
        raise ForgeError(f"{name} gave malformed output.")
    return [item for page in values for item in page] if kind is list else values[0]


def _failure(name: str, host: str, status: int, errors: str) -> ForgeError:
    if re.search(r"rate limit|too many requests|http 429", errors):
        return ForgeError(f"{host} is rate limiting {name}.", rate_limited=True)
    if status == _SIGNED_OUT_STATUS or re.search(r"http 401|unauthorized|unauthenticated|auth login", errors):
        return ForgeError(f"{name} is signed out of {host}. The owner can sign in with {name} auth login.")
    if re.search(r"http 404|not found|could not resolve to a", errors):
        return ForgeError(f"{host} does not show this to {name}'s account.")
    return ForgeError(f"{name} failed to get an answer from {host}.")
