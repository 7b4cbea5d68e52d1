"""The tunnel options of `up` and `service install`, which are checked before anything starts."""

import re
from dataclasses import dataclass
from enum import StrEnum

from policies.base.text import quoted
from policies.refusal import Code, Refusal

DEFAULT_TUNNEL_PORT = 8743

_PUBLIC_URL = re.compile(
    r"(?P<origin>https://"
    r"(?:[a-z0-9][a-z0-9.-]{0,252}|\[[0-9a-f:]{2,39}\])"  # A host name, or an IPv6 address in brackets.
    r"(?::\d{1,5})?)"
    r"(?:/mcp)?/?"
)


class Kind(StrEnum):
    NONE = "none"
    CLOUDFLARE = "cloudflare"
    OPENAI = "openai"


class Auth(StrEnum):
    """How clients of OpenAI's tunnel authenticate: as one shared link session, or each by OAuth."""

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

    def usage_error(self) -> str | None:
        """Returns a message if the options contradict each other."""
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
        """Returns these options as command-line arguments of `up`, without those that are unset."""
        values = {
            "--tunnel": self.kind,
            "--public-url": self.public_url,
            "--tunnel-port": self.port,
            "--tunnel-id": self.tunnel_id,
            "--tunnel-auth": self.auth,
            "--role": self.role,
        }
        arguments = []
        for flag, value in values.items():
            if value not in (None, "", Kind.NONE):
                arguments += [flag, str(value)]
        return arguments


def public_origin(url: str) -> str:
    """Returns the normalized origin of a --public-url. Raises a Refusal unless it is HTTPS, with no path but /mcp."""
    match = _PUBLIC_URL.fullmatch(url.strip().lower())
    if match is None:
        remedy = "Give an HTTPS address with no path, such as https://mcp.example.com."
        raise Refusal(Code.INVALID_ARGUMENT, f"{quoted(url)} can't be the public URL. {remedy}")
    return match["origin"].removesuffix(":443")
