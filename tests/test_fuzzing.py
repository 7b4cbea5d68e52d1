"""Damages valid input at random, and gives it to the parsers that we wrote: patches, proxy requests and notebooks.

CI runs a fixed set of examples, and `make soak ARGS=parsers` many fresh ones.
"""

import json
import math
import re
import socket
import threading
from contextlib import suppress
from ipaddress import ip_address
from unittest import mock

import h11
from hypothesis import given
from hypothesis import strategies as st

from policies.refusal import Refusal
from policies.rules.hosts import Destination
from repos.checkout.document import Document
from repos.checkout.formats import open_document
from repos.edits.patching.parsing import parse_patch
from repos.edits.patching.rewriting import new_file_text, patched
from repos.edits.replacing import replace_text
from repos.network.addresses import Blocked
from repos.network.loopback import Loopback
from repos.network.proxy import Proxy
from repos.network.relay import Connection
from repos.network.traffic import Traffic
from tests.support.media import code, markdown, notebook, printed
from tests.support.patches import diff, envelope, update

ODD_TEXT = ["\n", "\r", "\r\n", "\0", "\t", " ", "\\", '"', "\ufeff", "\u2028", "é", "²", "٣", "-1", "9" * 5000]


@st.composite
def damaged(draw, samples):
    """One of the samples, in which a few spans are replaced by nothing, by odd text or by a piece of any sample."""
    text = draw(st.sampled_from(samples))
    pieces = sorted({piece for sample in samples for piece in (*sample.splitlines(keepends=True), *sample.split())})
    replacements = st.just("") | st.sampled_from(ODD_TEXT) | st.sampled_from(pieces) | st.text(max_size=3)
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.sampled_from(range(len(text) + 1)))
        end = start + draw(st.sampled_from([0, 1, 2, 10]))
        text = text[:start] + draw(replacements) + text[end:]
    return text


FILE = b"def one():\n    x = 0\n    return x\n\n\ndef two():\n    return 2\n"
HUNK = (" def one():", "-    x = 0", "+    x = 1", "     return x")
PATCHES = [
    diff("@@ -1,3 +1,3 @@ def one():", *HUNK, "@@ -7 +7 @@", "-    return 2", "+    return 3", "\\ No newline"),
    'diff --git "a/\\303\\251.py" "b/b c.py"\nrename from "\\303\\251.py"\nrename to b c.py\n',
    "diff --git a/a.py b/a.py\nold mode 100644\nnew mode 100755\nindex 1..2\n" + diff("@@ -1,3 +1,3 @@", *HUNK),
    "--- /dev/null\t1970-01-01 00:00:00 +0000\n+++ b/new.py\n@@ -0,0 +1,2 @@\n+one\n+two\n",
    update("*** Move to: b.py", "@@ def one():", *HUNK[1:], "@@", "-    return 2", "*** End of File"),
    envelope("*** Add File: new.py", "+one", "*** Delete File: a.py"),
]


@given(damaged(PATCHES))
def test_a_damaged_patch_is_refused_or_adds_only_its_own_text(patch):
    with suppress(Refusal):
        for part in parse_patch(patch):
            assert part.paths
            if part.old_path is None:
                result = new_file_text(part)
            elif part.hunks:
                data, _ = patched(Document("a.py", FILE, masked=True), part, math.inf)
                result = data.decode()
            else:
                continue
            for word in re.findall(r"\w+", result):
                assert word in patch or word in FILE.decode()


ALLOWED = Destination.parse("allowed.test:80")
REQUESTS = [
    "CONNECT allowed.test:80 HTTP/1.1\r\nHost: allowed.test:80\r\n\r\nhello",
    "CONNECT [::1]:443 HTTP/1.0\r\n\r\n",
    "GET http://user@allowed.test/a?b#c HTTP/1.1\r\nHost: denied.test\r\nProxy-Authorization: x\r\n\r\n",
    "POST http://allowed.test/ HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi"
    "GET http://denied.test/ HTTP/1.1\r\nHost: denied.test\r\n\r\n",
    "PUT http://allowed.test:80/ HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
]


class OneHost:
    def admit(self, destination):
        if destination != ALLOWED:
            raise Blocked("the owner has not allowed it")
        return [ip_address("127.0.0.1")]


def connected_pair():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        one_end = socket.create_connection(listener.getsockname())
        other_end, _ = listener.accept()
    return one_end, other_end


def through_proxy(request):
    """Returns the proxy's answer, and what it passed on. The test holds both ends, so the proxy dials nothing."""
    client, client_side = connected_pair()
    server, server_side = connected_pair()
    threads_before = set(threading.enumerate())
    with client, client_side, server, server_side:
        for end, data in ((client, request), (server, b"HTTP/1.1 204 Done\r\n\r\n")):
            end.sendall(data)
            end.shutdown(socket.SHUT_WR)
        with (
            mock.patch("repos.network.proxy.connect_directly", return_value=server_side),
            mock.patch("repos.network.proxy.UpstreamProxy.for_destination", return_value=None),
            suppress(OSError),
        ):
            Proxy(OneHost(), Traffic(), Loopback()).handle(Connection(client_side))
        for thread in set(threading.enumerate()) - threads_before:
            thread.join()
        client_side.close()
        server_side.close()
        return received_by(client), received_by(server)


def received_by(end):
    data = b""
    with suppress(ConnectionResetError):
        while piece := end.recv(65536):
            data += piece
    return data


def test_the_proxy_serves_the_undamaged_requests():
    passed_on = [through_proxy(request.encode())[1][:5] for request in REQUESTS]
    assert passed_on == [b"hello", b"", b"GET /", b"POST ", b"PUT /"]


@given(damaged(REQUESTS))
def test_a_damaged_request_is_refused_or_is_one_request_to_the_allowed_host(request):
    answer, passed_on = through_proxy(request.encode())
    if not passed_on:
        assert not answer or re.match(rb"HTTP/1\.1 (200|204|400|403|502) [ -~]*\r\n", answer)
        return
    assert "allowed.test" in request.lower()
    if not request.startswith("CONNECT "):
        parser = h11.Connection(h11.SERVER)
        parser.receive_data(passed_on)
        headers = parser.next_event().headers
        assert [value for name, value in headers if name in (b"host", b"proxy-authorization")] == [b"allowed.test"]
        while isinstance(parser.next_event(), h11.Data):
            pass
        assert parser.trailing_data[0] == b""


PLOT = {"data": {"image/png": "iVBORw0K" * 40, "text/plain": ["<Figure>"]}, "output_type": "display_data"}
ERROR = {"ename": "E", "evalue": "bad", "output_type": "error", "traceback": ["\x1b[31mE\x1b[0m: bad"]}
CELLS = (markdown("# Títle"), code('total = 1\nprint("total")', printed("total\n")), code("plot()", PLOT, ERROR))
NOTEBOOKS = [notebook(*CELLS), notebook(*CELLS, indent=None, ensure_ascii=True)]

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


@st.composite
def notebooks_with_a_wrong_value(draw):
    content = json.loads(NOTEBOOKS[0])
    places = []
    containers = [content]
    for container in containers:
        for key in container if isinstance(container, dict) else range(len(container)):
            places.append((container, key))
            if isinstance(container[key], dict | list):
                containers.append(container[key])
    container, key = places[draw(st.sampled_from(range(len(places))))]
    container[key] = draw(json_values)
    return json.dumps(content, indent=1)


def opened(stored):
    return open_document("a.ipynb", stored.encode(), masked=True, charset=None)


@given(damaged(NOTEBOOKS) | notebooks_with_a_wrong_value())
def test_a_damaged_notebook_can_be_read_and_an_edit_changes_only_its_text(stored):
    document = opened(stored)
    assert isinstance(document.text, str)
    with suppress(Refusal):
        data, _ = replace_text(document.form_for("plot()", "draw()"), "plot()", "draw()", everywhere=True)
        changed_back = data.decode().replace("draw()", "plot()")
        # The edited cell's source is laid out as the file's first line suggests, which the damage may have changed.
        assert changed_back == stored or opened(changed_back).text == document.text


SHOWN = opened(NOTEBOOKS[0]).text


@given(damaged([SHOWN]))
def test_damaged_cells_are_refused_or_stored_as_a_valid_notebook(cells):
    with suppress(Refusal):
        data, _ = replace_text(opened(NOTEBOOKS[0]), SHOWN, cells, everywhere=False)
        stored = json.loads(data)
        assert {**stored, "cells": None} == {**json.loads(NOTEBOOKS[0]), "cells": None}
        assert len({cell["id"] for cell in stored["cells"]}) == len(stored["cells"])
        for cell in stored["cells"]:
            assert cell["cell_type"] in ("code", "markdown", "raw")
            assert ("outputs" in cell) == (cell["cell_type"] == "code")
