"""One tab of a running Chrome, over the DevTools protocol."""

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

_PATIENCE_S = 20


class ProtocolError(Failure):
    def __init__(self, reason: str) -> None:
        super().__init__("UI_TAB_LOST", f"The tab does not respond ({reason[:200]}).")


class Chrome:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection, self._numbers = connection, itertools.count(1)

    def call(self, method: str, session: str = "", /, **params: Any) -> Any:
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": params, **({"sessionId": session} if session else {})}
        try:
            self._connection.send(json.dumps(message))
            while (answer := json.loads(self._connection.recv(_PATIENCE_S))).get("id") != number:
                pass
        except (OSError, WebSocketException):
            raise Failure("CHROME_UNREACHABLE", "Chrome stopped answering.") from None
        if "error" in answer:
            raise ProtocolError(answer["error"]["message"])
        return answer["result"]

    def open_tab(self, url: str) -> str:
        return str(self.call("Target.createTarget", url=url)["targetId"])

    def has_tab(self, tab: str) -> bool:
        return any(each["targetId"] == tab for each in self.call("Target.getTargets")["targetInfos"])

    def attach(self, tab: str) -> str:
        return str(self.call("Target.attachToTarget", targetId=tab, flatten=True)["sessionId"])

    def close_tab(self, tab: str) -> None:
        if self.has_tab(tab):
            self.call("Target.closeTarget", targetId=tab)


@contextmanager
def running_chrome() -> Iterator[Chrome]:
    url = os.environ.get("REPOMCP_CHROME_URL", "").rstrip("/") or "http://127.0.0.1:9222"
    if not re.fullmatch(r"http://(127\.0\.0\.1|localhost):\d{1,5}", url):
        raise Failure("INVALID_ARGUMENT", "REPOMCP_CHROME_URL must look like http://127.0.0.1:9222.")
    try:
        about = httpx2.get(f"{url}/json/version", trust_env=False, verify=False, timeout=_PATIENCE_S).json()
        address = f"ws://{urlsplit(url).netloc}{urlsplit(about['webSocketDebuggerUrl']).path}"
        connection = connect(address, proxy=None, max_size=None, ping_interval=None)
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, KeyError, TypeError, WebSocketException):
        remedy = "Start it yourself with --remote-debugging-port and a --user-data-dir of its own, and sign in."
        raise Failure("CHROME_UNREACHABLE", f"No Chrome answers at {url}. {remedy}") from None
    with connection:
        yield Chrome(connection)
