"""What the two tunnel programs have in common."""

import http.client
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

from django.conf import settings

from policies.refusal import Code, Refusal

# Both programs take any option from the environment, some of which publish other services or log whole requests.
_OPTION_PREFIXES = (
    "TUNNEL_",
    "MCP_",
    "HARPOON_",
    "HEALTH_",
    "LOG_",
    "CONTROL_PLANE_",
    "CLOUDFLARED_",
    "OPENAI_",
    "ALLOW_REMOTE_UI",
)
GATEWAY_VARIABLES = ("CONTROL_PLANE_BASE_URL", "CONTROL_PLANE_URL_PATH", "TUNNEL_TRANSPORT_PROTOCOL")
_PROBE_PATIENCE_S = 0.5


@dataclass(frozen=True)
class Address:
    """`url` is /mcp as the tunnel's clients know it. A private tunnel has no origin that a browser could reach."""

    url: str = ""
    origin: str = ""


class TunnelProgram(ABC):
    name: ClassVar[str]
    installing: ClassVar[str]
    # Known before the program starts, if at all.
    address = Address()

    @abstractmethod
    def arguments(self, listener: str) -> list[str]:
        """For one start, given the tunnel listener's origin."""

    @abstractmethod
    def working_address(self) -> Address | None:
        """Asks the running program."""

    @abstractmethod
    def welcome(self, address: Address) -> str:
        """What the owner does next."""

    def secrets(self) -> Mapping[str, str]:
        """For its environment."""
        return {}

    def environment(self) -> dict[str, str]:
        withheld = (*_OPTION_PREFIXES, "REPOMCP_")
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(withheld) or name in GATEWAY_VARIABLES
        }
        return {**kept, **self.secrets()}

    @classmethod
    def path(cls) -> str:
        if (found := shutil.which(cls.name)) is None:
            raise Refusal(Code.UNAVAILABLE, f"{cls.name} is not on the PATH. {cls.installing}")
        return os.path.abspath(found)


def tunnel_file(name: str) -> Path:
    return Path(settings.STATE_DIR) / "tunnel" / name


def probe(origin: str, path: str) -> bytes | None:
    """The body, if the answer is 200."""
    try:
        with closing(http.client.HTTPConnection(urlsplit(origin).netloc, timeout=_PROBE_PATIENCE_S)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read(4096) if response.status == 200 else None
    except (OSError, ValueError, http.client.HTTPException):
        return None
