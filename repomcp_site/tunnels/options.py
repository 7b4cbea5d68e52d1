"""What the owner asked for in the way of a tunnel, checked before anything starts."""

import re
from dataclasses import dataclass
from enum import StrEnum

from policies.base.text import quoted
from policies.refusal import Code, Refusal

DEFAULT_TUNNEL_PORT = 8743

_PUBLIC_URL = re.compile(r"https://([a-z0-9][a-z0-9.-]{0,252}|\[[0-9a-f:]{2,39}\])(:\d{1,5})?(?:/mcp)?/?")


class Kind(StrEnum):
    NONE = "none"
    CLOUDFLARE = "cloudflare"
    OPENAI = "openai"


class Auth(StrEnum):
    LINK = "link"
    OAUTH = "oauth"


@dataclass(frozen=True)
class TunnelOptions:
    kind: Kind = Kind.NONE
    public_url: str = ""
    port: int | None = None
    tunnel_id: str = ""
    auth: Auth | None = None
    role: str = ""

    def misuse(self) -> str | None:
        if self.public_url and self.kind != Kind.NONE:
            return "--public-url is for a tunnel that you run. Give it or --tunnel, not both."
        if self.kind != Kind.OPENAI and (self.tunnel_id or self.role or self.auth == Auth.LINK):
            return "--tunnel-id, --role and --tunnel-auth link need --tunnel openai."
        if self.role and self.auth == Auth.OAUTH:
            return "With OAuth you choose the role when you approve. Leave --role out."
        if self.port is not None and self.kind == Kind.NONE and not self.public_url:
            return "--tunnel-port needs --tunnel or --public-url."
        return None

    def arguments(self) -> list[str]:
        """As `up` takes them."""
        given = {
            "--tunnel": self.kind,
            "--public-url": self.public_url,
            "--tunnel-port": "" if self.port is None else self.port,
            "--tunnel-id": self.tunnel_id,
            "--tunnel-auth": self.auth or "",
            "--role": self.role,
        }
        return [word for flag, value in given.items() if value not in ("", Kind.NONE) for word in (flag, str(value))]


def public_origin(url: str) -> str:
    if not (found := _PUBLIC_URL.fullmatch(url.strip().lower())):
        remedy = "Give an HTTPS address with no path, such as https://mcp.example.com."
        raise Refusal(Code.INVALID_ARGUMENT, f"{quoted(url)} can't be the public URL. {remedy}")
    return f"https://{found[1]}{found[2] or ''}".removesuffix(":443")
