"""The proxy's protocol, between sockets and servers that the test starts."""

import socket
import threading
from contextlib import contextmanager, suppress
from ipaddress import ip_address

import h11
import httpx2
import pytest
import trustme
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.rules.hosts import Destination
from repos.network.addresses import Blocked
from repos.network.forwarding import forwarded_request
from repos.network.loopback import Loopback
from repos.network.owner_settings import download_settings, proxy_settings
from repos.network.proxy import Proxy, parse_destination
from repos.network.relay import Acceptor
from repos.network.traffic import Traffic
from repos.network.upstream import UpstreamProxy
from tests.support.hosts import web_server


class OnlyTestNames:
    """A gate that sends names under .test to loopback, and blocks the rest."""

    def admit(self, destination):
        if not destination.host.endswith(".test"):
            raise Blocked("the owner has not allowed it")
        return [ip_address("127.0.0.1")]


@contextmanager
def serving(handler):
    """Yields the port of a listener whose connections go to the handler."""
    acceptor = Acceptor()
    listener = Loopback().listen()
    _, port = listener.getsockname()
    acceptor.serve(listener, handler)
    with socket.create_connection(("127.0.0.1", port)):
        acceptor.poll()
    try:
        yield port
    finally:
        acceptor.close()


@pytest.fixture
def proxy(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    traffic = Traffic()
    with serving(Proxy(OnlyTestNames(), traffic, Loopback()).handle) as port:
        yield port, traffic


def client(port, verify=False):
    return httpx2.Client(proxy=f"http://127.0.0.1:{port}", trust_env=False, verify=verify)


def exchange(port, data):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as opened, opened.makefile("rb") as answer:
        opened.sendall(data)
        return answer.readline().decode()


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_large_bodies_pass_both_ways_and_are_counted(proxy, scheme):
    port, traffic = proxy
    body = bytes(range(256)) * 20_000
    certificate = trustme.CA().issue_cert("a.test") if scheme == "https" else None
    with web_server(address="127.0.0.1", certificate=certificate) as server, client(port) as http:
        assert http.post(f"{scheme}://a.test:{server.port}/echo?q=1", content=body).content == body
        assert http.get(f"{scheme}://a.test:{server.port}/").text == "hello\n"
    assert server.seen[0][0] == "POST /echo?q=1 HTTP/1.1"
    totals = traffic.totals()[Destination("a.test", server.port)]
    assert len(body) < totals.sent < len(body) * 1.01
    assert len(body) < totals.received < len(body) * 1.01


def test_a_request_reaches_only_the_host_that_was_judged(proxy):
    port, _ = proxy
    with web_server(address="127.0.0.1") as server:
        first = f"GET http://u:p@a.test:{server.port}/ HTTP/1.1\r\nHost: other\r\nProxy-Authorization: x\r\n\r\n"
        second = "GET http://other.invalid/ HTTP/1.1\r\nHost: other\r\n\r\n"
        assert "200" in exchange(port, (first + second).encode())
    assert server.seen == [("GET / HTTP/1.1", {"Host": f"a.test:{server.port}", "Connection": "close"})]


def test_without_a_private_loopback_the_machines_own_servers_are_judged(proxy):
    port, _ = proxy
    with web_server(address="127.0.0.1") as server:
        for host in (server.host, f"localhost:{server.port}"):
            assert " 403 " in exchange(port, f"CONNECT {host} HTTP/1.0\r\n\r\n".encode())
            assert " 403 " in exchange(port, f"GET http://{host}/ HTTP/1.0\r\n\r\n".encode())
    assert server.seen == []


def test_refusals_say_why_in_the_status_line(proxy):
    port, traffic = proxy
    blocked = exchange(port, b"CONNECT x.invalid:443 HTTP/1.0\r\n\r\n")
    assert blocked == "HTTP/1.1 403 repomcp blocked x.invalid:443: the owner has not allowed it\r\n"
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = exchange(port, b"CONNECT a.test:%d HTTP/1.0\r\n\r\n" % unused.getsockname()[1])
    assert "502" in closed
    assert "connection refused" in closed
    for bad in (b"\x16\x03\x01", b"GET / HTTP/1.0", b"CONNECT a.test HTTP/1.0", b"GET ftp://a.test/ HTTP/1.0"):
        assert " 400 " in exchange(port, bad + b"\r\n\r\n")
    assert traffic.totals() == {}


def test_the_owners_own_proxy_is_used_with_its_credentials(proxy, monkeypatch):
    port, _ = proxy
    heads = []

    def owners_proxy(connection):
        if head := connection.client.recv(4096).decode():
            heads.append(head)
            connection.client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    with serving(owners_proxy) as upstream, web_server(address="127.0.0.1") as direct:
        monkeypatch.setenv("https_proxy", f"http://me:p%40ss@127.0.0.1:{upstream}")
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{upstream}")
        monkeypatch.setenv("no_proxy", ".direct.test")
        assert "200" in exchange(port, b"CONNECT a.test:%d HTTP/1.0\r\n\r\n" % direct.port)
        assert "200" in exchange(port, b"GET http://a.test:%d/x HTTP/1.0\r\n\r\n" % direct.port)
        assert "200" in exchange(port, b"GET http://a.direct.test:%d/ HTTP/1.0\r\n\r\n" % direct.port)
        assert "403" in exchange(port, b"CONNECT x.invalid:443 HTTP/1.0\r\n\r\n")
    tunnel, forwarded = heads
    assert tunnel.startswith(f"CONNECT a.test:{direct.port} ")
    assert "Proxy-Authorization: Basic bWU6cEBzcw==" in tunnel
    assert forwarded.startswith(f"GET http://a.test:{direct.port}/x ")
    assert len(direct.seen) == 1


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".npmrc", "\ufeffproxy = http://corp.test:3128\r\ncafile=/ca.crt\r\n"),
        (".config/pip/pip.conf", "[global]\nproxy = http://corp.test:3128\ncert = /ca.crt\n"),
        (".gitconfig", "[http]\n\tproxy = http://corp.test:3128\n\tsslCAInfo = /ca.crt\n"),
        (".cargo/config.toml", '[http]\nproxy = "http://corp.test:3128"\ncainfo = "/ca.crt"\n'),
    ],
)
def test_settings_are_read_from_the_owners_tools(tmp_path, monkeypatch, name, text):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path)})
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(text)
    assert proxy_settings() == {"all": "http://corp.test:3128"}
    assert list(download_settings().values()) == ["/ca.crt"]
    (tmp_path / name).write_bytes(b"[\xff")
    assert (proxy_settings(), download_settings()) == ({}, {})


def test_npms_and_pips_own_spellings_are_understood(tmp_path, monkeypatch):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path), "MIRROR": "npm.test"})
    (tmp_path / ".npmrc").write_text("proxy=false\nhttps-proxy=null\ncafile=null\nregistry=https://${MIRROR}/\n")
    (tmp_path / ".pip").mkdir()
    (tmp_path / ".pip/pip.conf").write_text("[global]\nindex-url = a\n[install]\ntrusted-host = b\nextra-index-url = c")
    assert proxy_settings() == {}
    assert download_settings() == {
        "npm_config_registry": "https://npm.test/",
        "PIP_INDEX_URL": "a",
        "PIP_TRUSTED_HOST": "b",
        "PIP_EXTRA_INDEX_URL": "c",
    }


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("*.corp.test", "a.corp.test", True),
        ("*.corp.test", "othercorp.test", False),
        ("x.test corp.test", "a.corp.test", True),
        ("x.test,*", "a.test", True),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("fd00::/8", "[fd00::1]", True),
        ("", "a.test", False),
    ],
)
def test_no_proxy_takes_its_usual_forms(tmp_path, monkeypatch, no_proxy, host, is_direct):
    monkeypatch.setattr("os.environ", {"HOME": str(tmp_path), "https_proxy": "proxy.test", "no_proxy": no_proxy})
    assert (UpstreamProxy.for_destination(Destination(host, 443), "https") is None) == is_direct


def test_closing_ends_the_connections_that_are_open():
    started = threading.Event()

    def hold(connection):
        if connection.client.recv(1):
            started.set()
            connection.client.recv(1)

    with socket.socket() as opened:
        with serving(hold) as port:
            opened.connect(("127.0.0.1", port))
            opened.sendall(b".")
            assert started.wait(30)
        assert opened.recv(1) == b""


PIECES = ["http://", "a.test", "b", "@", ":", "80", "/", "?", "#", "\\", "[", "]", "::1", ".", "%", "*", "0x7f"]


@settings(max_examples=max(settings().max_examples, 300))
@given(st.sampled_from(["GET", "CONNECT"]), st.lists(st.sampled_from(PIECES), min_size=1, max_size=8))
def test_any_target_is_refused_or_names_one_destination(method, pieces):
    target = ("http://" if method == "GET" else "") + "".join(pieces)
    request = h11.Request(method=method, target=target, headers=[("Host", "other")])
    destination = None
    with suppress(ValueError):
        destination = parse_destination(request)
    if destination:
        assert Destination.parse(str(destination)) == destination
    if destination and method == "GET":
        forwarded = forwarded_request(request, destination, None)
        assert forwarded.target.startswith(b"/")
        assert Destination.parse(dict(forwarded.headers)[b"host"].decode(), 80) == destination
