"""OpenAI's private tunnel, which only the owner's organization can call."""

import getpass
import os
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress

from django.db import transaction

from policies.audit import CLI
from policies.refusal import Code, Refusal
from policies.roles import get_role
from repomcp_site.tunnels.options import Auth, TunnelOptions
from repomcp_site.tunnels.program import Address, TunnelProgram, probe, tunnel_file
from repos.system.durable import write_durably
from sessions.access import lifecycle

KEY_VARIABLE = "CONTROL_PLANE_API_KEY"
_ID_VARIABLE = "CONTROL_PLANE_TUNNEL_ID"
_SETTINGS_PAGE = "https://platform.openai.com/settings/organization"
_DEFAULT_ROLE = "developer"


class OpenAI(TunnelProgram):
    name = "tunnel-client"
    installing = (
        "Install it with `brew install openai/tools/tunnel-client`, or from https://github.com/openai/tunnel-client."
    )

    def __init__(self, options: TunnelOptions, *, unattended: bool) -> None:
        self._id, self._key = _tunnel_id(options.tunnel_id), _api_key()
        self._linked = options.auth != Auth.OAUTH
        self._access = _keep_link(options.role, may_create=not unattended) if self._linked else _drop_link()
        base = os.environ.get("CONTROL_PLANE_BASE_URL", "").rstrip("/") or "https://api.openai.com"
        self.address = Address(f"{base}/v1/mcp/{self._id}")

    def arguments(self, listener: str) -> list[str]:
        tunnel_file("health.url").unlink(missing_ok=True)
        return [
            *("run", "--control-plane.tunnel-id", self._id, "--control-plane.api-key", f"env:{KEY_VARIABLE}"),
            *("--mcp.server-url", f"{listener}/mcp", "--harpoon.allow-plaintext-http"),
            *("--health.listen-addr", "127.0.0.1:0", "--health.url-file", str(tunnel_file("health.url"))),
            *(("--mcp.extra-headers", f"Authorization: file:{tunnel_file('authorization')}") if self._linked else ()),
        ]

    def secrets(self) -> Mapping[str, str]:
        return {KEY_VARIABLE: self._key}

    def working_address(self) -> Address | None:
        health = _stored("health.url")
        return self.address if health and probe(health, "/readyz") is not None else None

    def welcome(self, address: Address) -> str:
        steps = f"create a connector with the connection Tunnel, {'no authentication' if self._linked else 'OAuth'}"
        return (
            f"The tunnel is ready. In ChatGPT, {steps} and this tunnel:\n  {self._id}\n  {address.url}\n{self._access}"
        )


def _tunnel_id(given: str) -> str:
    chosen = _chosen(given or os.environ.get(_ID_VARIABLE, ""), "id", lambda: input("OpenAI tunnel id: "))
    if not re.fullmatch(r"tunnel_[0-9a-f]{32}", chosen):
        problem = "OpenAI's tunnel needs an id: tunnel_ and 32 hexadecimal digits."
        remedy = f"Create one at {_SETTINGS_PAGE}/tunnels, and give --tunnel-id or {_ID_VARIABLE}."
        raise Refusal(Code.INVALID_ARGUMENT, f"{problem} {remedy}")
    write_durably(tunnel_file("id"), chosen.encode())
    return chosen


def _api_key() -> str:
    chosen = _chosen(os.environ.pop(KEY_VARIABLE, ""), "key", lambda: getpass.getpass("Its API key (not shown): "))
    if not re.fullmatch(r"[!-~]{8,1000}", chosen):
        problem = "OpenAI's tunnel needs an API key with Tunnels Read and Use."
        remedy = f"Create one at {_SETTINGS_PAGE}/api-keys, then run this in a terminal, or set {KEY_VARIABLE}."
        raise Refusal(Code.INVALID_ARGUMENT, f"{problem} {remedy}")
    write_durably(tunnel_file("key"), chosen.encode())
    return chosen


def _chosen(given: str, kept_as: str, ask: Callable[[], str]) -> str:
    return (given or _stored(kept_as) or (ask() if sys.stdin.isatty() else "")).strip()


@transaction.atomic
def _keep_link(role_name: str, *, may_create: bool) -> str:
    """The same session from run to run. A service never replaces one that the owner has revoked."""
    session = lifecycle.active_link(_stored("authorization").removeprefix("Bearer "))
    if may_create and (session is None or (role_name and str(session.role) != role_name)):
        role = get_role(role_name or _DEFAULT_ROLE)
        _drop_link()
        session, token = lifecycle.create_link(role=role, name="ChatGPT (OpenAI tunnel)", ttl_s=None, actor=CLI)
        write_durably(tunnel_file("authorization"), f"Bearer {token}".encode())
    if session is None:
        return "Its session was revoked, so every call is refused. Install the service again for a new one."
    return (
        f"Whoever may use that tunnel is the session {session.id}, with the role {session.role}, until you revoke it."
    )


def _drop_link() -> str:
    if session := lifecycle.active_link(_stored("authorization").removeprefix("Bearer ")):
        lifecycle.revoke_session(session=session, actor=CLI)
    return "Sign in from a browser on this machine."


def _stored(name: str) -> str:
    with suppress(FileNotFoundError):
        return tunnel_file(name).read_text(errors="replace").strip()
    return ""
