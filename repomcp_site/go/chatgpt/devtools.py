"""A minimal client of the DevTools protocol, for the Chrome that the owner runs."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from repomcp_site.go.driver import Failure

_TIMEOUT_S = 20


class ProtocolError(Failure):
    """The Failure raised when Chrome answers a DevTools command with an error."""

    def __init__(self, reason: str) -> None:
        super().__init__("UI_TAB_LOST", f"The tab does not respond ({reason[:200]}).")


class Chrome:
    """A DevTools connection to a running Chrome. A `tab` argument is that tab's target id."""

    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection
        self._message_ids = itertools.count(1)

    def call(self, method: str, session: str = "", /, **params: Any) -> Any:
        """Sends a command and returns its result. It goes to a tab if `session` is given, or else to the browser."""
        message_id = next(self._message_ids)
        message = {"id": message_id, "method": method, "params": params}
        if session:
            message["sessionId"] = session
        try:
            self._connection.send(json.dumps(message))
            reply = self._receive_reply(message_id)
        except (OSError, WebSocketException):
            raise Failure("CHROME_UNREACHABLE", "Chrome stopped answering.") from None
        if "error" in reply:
            raise ProtocolError(reply["error"]["message"])
        return reply["result"]

    def open_tab(self, url: str) -> str:
        return str(self.call("Target.createTarget", url=url)["targetId"])

    def has_tab(self, tab: str) -> bool:
        return any(target["targetId"] == tab for target in self.call("Target.getTargets")["targetInfos"])

    def attach(self, tab: str) -> str:
        """Returns a session id with which `call` reaches this tab."""
        return str(self.call("Target.attachToTarget", targetId=tab, flatten=True)["sessionId"])

    def close_tab(self, tab: str) -> None:
        if self.has_tab(tab):
            self.call("Target.closeTarget", targetId=tab)

    def _receive_reply(self, message_id: int) -> Any:
        # Chrome also sends events, which are skipped.
        while True:
            message = json.loads(self._connection.recv(_TIMEOUT_S))
            if message.get("id") == message_id:
                return message


@contextmanager
def running_chrome() -> Iterator[Chrome]:
    """Connects to Chrome's debugging port on loopback. Raises a Failure if no Chrome answers there."""
    url = os.environ.get("REPOMCP_CHROME_URL", "").rstrip("/") or "http://127.0.0.1:9222"
    if not re.fullmatch(r"http://(127\.0\.0\.1|localhost):\d{1,5}", url):
        raise Failure("INVALID_ARGUMENT", "REPOMCP_CHROME_URL must look like http://127.0.0.1:9222.")
    try:
        version = httpx2.get(f"{url}/json/version", trust_env=False, verify=False, timeout=_TIMEOUT_S).json()
        address = f"ws://{urlsplit(url).netloc}{urlsplit(version['webSocketDebuggerUrl']).path}"
        connection = connect(address, proxy=None, max_size=None, ping_interval=None)
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, KeyError, TypeError, WebSocketException):
        remedy = "Start it yourself with --remote-debugging-port and a --user-data-dir of its own, and sign in."
        raise Failure("CHROME_UNREACHABLE", f"No Chrome answers at {url}. {remedy}") from None
    with connection:
        yield Chrome(connection)
