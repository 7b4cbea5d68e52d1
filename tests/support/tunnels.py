"""Stand-ins for the tunnel programs and for the networks behind them. Nothing here leaves loopback."""

import http.client
import json
import ssl
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import trustme

from tests.support.stand_ins import http_stand_in

TUNNEL_ID = "tunnel_" + "0123456789abcdef" * 2
API_KEY = "runtime-" + "key-for-tests"

# It answers as the real programs' health servers do. A test controls it with the files "hostname" and "disconnected"
# in its folder, and it records to "starts" and "requests" there.
_PROGRAM = """\
import json, os, sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

folder = Path(__file__).parent
arguments = sys.argv[1:]
option = lambda flag: arguments[arguments.index(flag) + 1]
hostname = (folder / "hostname").read_text()
print("connecting with", os.environ.get("CONTROL_PLANE_API_KEY"), "\\x1b[31m", flush=True)

class Health(BaseHTTPRequestHandler):
    def do_GET(self):
        ready = self.path in ("/ready", "/readyz") and not (folder / "disconnected").exists()
        self.send_response(200 if ready or self.path == "/quicktunnel" else 503)
        self.end_headers()
        self.wfile.write(json.dumps({"hostname": hostname}, separators=(",", ":")).encode())

    def log_message(self, *_):
        with (folder / "requests").open("a") as requests:
            requests.write(self.path + "\\n")

host, port = option("--metrics" if "--metrics" in arguments else "--health.listen-addr").split(":")
server = HTTPServer((host, int(port)), Health)
if "--health.url-file" in arguments:
    Path(option("--health.url-file")).write_text(f"http://{host}:{server.server_port}")
with (folder / "starts").open("a") as starts:
    starts.write(json.dumps({"pid": os.getpid(), "arguments": arguments, "environment": dict(os.environ)}) + "\\n")
server.serve_forever()
"""


class StandInProgram:
    """Installs an executable in `folder` that stands in for cloudflared or tunnel-client."""

    def __init__(self, folder, name, hostname="first-name.trycloudflare.com"):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        (self.folder / name).write_text(f"#!{sys.executable} -S\n{_PROGRAM}")
        (self.folder / name).chmod(0o755)
        (self.folder / "hostname").write_text(hostname)

    def lines(self, name):
        return (self.folder / name).read_text().splitlines() if (self.folder / name).exists() else []

    @property
    def starts(self):
        """The pid, arguments and environment of each start so far."""
        return list(map(json.loads, self.lines("starts")))

    def option(self, flag):
        """Returns a flag's value at the latest start."""
        arguments = self.starts[-1]["arguments"]
        return arguments[arguments.index(flag) + 1]


class _ToProxy(httpx2.HTTPTransport):
    """Sends every request to the proxy, and checks the certificate against the URL's public name."""

    def __init__(self, port, authority):
        super().__init__(verify=ssl.create_default_context(cadata=authority.cert_pem.bytes().decode()))
        self._port = port

    def handle_request(self, request):
        url = request.url.copy_with(host="127.0.0.1", port=self._port)
        extensions = {**request.extensions, "sni_hostname": request.url.host}
        sent = httpx2.Request(
            request.method, url, headers=request.headers, stream=request.stream, extensions=extensions
        )
        return super().handle_request(sent)


@contextmanager
def tls_proxy(name, listener, rewrite):
    """Yields a client whose requests to https://name reach the listener through a proxy that does not stream.

    `rewrite(path, headers)` returns the path and headers as the tunnel would forward them.
    """
    authority = trustme.CA()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(tls)

    def forward(request):
        path, headers = rewrite(request.path, {name.lower(): value for name, value in request.headers.items()})
        with closing(http.client.HTTPConnection(urlsplit(listener).netloc, timeout=60)) as origin:
            origin.request(request.command, path, request.body, headers)
            answer = origin.getresponse()
            assert "event-stream" not in answer.getheader("content-type", "")
            answer_headers = {name.lower(): value for name, value in answer.getheaders()}
            for hop_by_hop in ("transfer-encoding", "connection"):
                answer_headers.pop(hop_by_hop, None)
            return answer.status, answer.read(), answer_headers

    with (
        http_stand_in(forward, tls) as proxy,
        httpx2.Client(transport=_ToProxy(proxy.server_port, authority), trust_env=False, timeout=90) as client,
    ):
        yield client


def as_cloudflare(path, headers):
    """Adds Cloudflare's headers. A test chooses the client's address with the header x-test-address."""
    address = headers.pop("x-test-address", "203.0.113.7")
    forwarded = ", ".join(filter(None, (headers.get("x-forwarded-for"), address)))
    edge = {"cf-connecting-ip": address, "cf-ray": "1-AMS", "cdn-loop": "cloudflare", "x-forwarded-proto": "https"}
    return path, {**headers, **edge, "x-forwarded-for": forwarded}


def as_openai(program):
    """Returns a rewrite that makes requests look local, and adds the static header unless the client sent its own."""

    def rewrite(path, headers):
        static = {}
        if "--mcp.extra-headers" in program.starts[-1]["arguments"]:
            name, _, source = program.option("--mcp.extra-headers").partition(": file:")
            static[name.lower()] = Path(source).read_text()
        target = urlsplit(program.option("--mcp.server-url"))
        return path.replace(f"/v1/mcp/{TUNNEL_ID}", target.path), {**static, **headers, "host": target.netloc}

    return rewrite
