"""A Cloudflare quick tunnel: public, with no account, and under a new name each time."""

import re
import socket

from repomcp_site.tunnels.program import Address, TunnelProgram, probe, tunnel_file
from repos.system.durable import write_durably

_HOSTNAME = re.compile(rb'"hostname": ?"([a-z0-9][a-z0-9.-]{0,252}(?::\d{1,5})?)"')


class Cloudflare(TunnelProgram):
    name = "cloudflared"
    installing = "Install it with `brew install cloudflared`, or from https://pkg.cloudflare.com."
    _metrics = ""

    def arguments(self, listener: str) -> list[str]:
        # Ingress rules in the owner's own configuration would win over --url, and publish whatever they name.
        write_durably(config := tunnel_file("cloudflared.yml"), b"no-autoupdate: true\n", sync=False)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._metrics = f"127.0.0.1:{free.getsockname()[1]}"
        return ["tunnel", "--config", str(config), "--no-autoupdate", "--url", listener, "--metrics", self._metrics]

    def working_address(self) -> Address | None:
        # The name is known well before a connection stands behind it.
        if probe(metrics := f"http://{self._metrics}", "/ready") is None:
            return None
        found = _HOSTNAME.search(probe(metrics, "/quicktunnel") or b"")
        return Address(f"https://{found[1].decode()}/mcp", f"https://{found[1].decode()}") if found else None

    def welcome(self, address: Address) -> str:
        return f"The tunnel works. In ChatGPT, create a connector with OAuth and this URL:\n  {address.url}"
