"""Signs in through the owner's approval, and sends MCP requests."""

import base64
import hashlib
import json
import re
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2

from policies.refusal import Code, Refusal
from repos.system.durable import write_durably

# Never visited: the answer is read from the redirect itself.
_REDIRECT = "http://127.0.0.1/callback"
_HEADERS = {"accept": "application/json, text/event-stream", "mcp-protocol-version": "2025-11-25"}
_PATIENCE_S = 58


class Pending(Refusal):
    def __init__(self, approval_code: str) -> None:
        super().__init__(Code.FORBIDDEN, f"Ask the user to approve request {approval_code} in the repomcp admin.")
        self.approval_code = approval_code


class Connection:
    """`memory` is the owner-only file that keeps the sign-in, or the request for one, from run to run."""

    def __init__(self, origin: Callable[[], str], name: str, memory: Path) -> None:
        self._origin, self._name, self._memory = origin, name, memory
        # Plain HTTP on loopback, where loading certificates would only cost time.
        self._http = httpx2.Client(trust_env=False, timeout=_PATIENCE_S, verify=False)
        self._lock, self._access_token = threading.Lock(), ""

    def request(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """The JSON-RPC response. Raises Pending until the owner has answered."""
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        for _ in range(2):
            headers = {**_HEADERS, "content-type": "application/json", "authorization": f"Bearer {self.sign_in()}"}
            if (response := self._send("POST", "/mcp", content=body, headers=headers)).status_code != 401:
                break
            self._access_token = ""
        answer = _json(response)
        if "jsonrpc" not in answer:
            raise _refusal(answer)
        return answer

    def sign_in(self) -> str:
        """Takes the sign-in as far as it can go now."""
        with self._lock:
            if not self._access_token:
                kept = self._recall()
                self._access_token = self._refresh(kept) or self._collect(kept if "query" in kept else self._ask())
            return self._access_token

    def _refresh(self, kept: dict[str, Any]) -> str:
        if "refresh_token" not in kept:
            return ""
        response = self._send("POST", "/oauth/token", data={"grant_type": "refresh_token", **kept})
        if response.status_code not in (200, 400, 401):
            raise _refusal(_json(response))
        return str(_json(response).get("access_token", ""))

    def _ask(self) -> dict[str, Any]:
        registration = {"client_name": self._name, "redirect_uris": [_REDIRECT]}
        if "client_id" not in (client := _json(self._send("POST", "/oauth/register", json=registration))):
            raise _refusal(client)
        verifier = secrets.token_urlsafe(48)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
        query = {"response_type": "code", "client_id": client["client_id"], "redirect_uri": _REDIRECT}
        query |= {"code_challenge": challenge, "code_challenge_method": "S256"}
        return {"client_id": client["client_id"], "verifier": verifier, "query": urlencode(query), "cookie": ""}

    def _collect(self, asked: dict[str, Any]) -> str:
        page = self._send("GET", f"/oauth/authorize?{asked['query']}", headers={"cookie": asked["cookie"]})
        if shown := re.search(r'id="code">([\w-]+)<', page.text):
            self._keep({**asked, "cookie": page.headers.get("set-cookie", asked["cookie"]).partition(";")[0]})
            raise Pending(shown[1])
        self._keep({})
        answer = dict(parse_qsl(urlsplit(page.headers.get("location", "")).query))
        if "code" in answer:
            form = {"grant_type": "authorization_code", "code": answer["code"], "redirect_uri": _REDIRECT}
            form |= {"client_id": asked["client_id"], "code_verifier": asked["verifier"]}
            answer = _json(self._send("POST", "/oauth/token", data=form))
        if "access_token" not in answer:
            raise _refusal(answer)
        self._keep({"client_id": asked["client_id"], "refresh_token": answer["refresh_token"]})
        return answer["access_token"]

    def _send(self, method: str, path: str, **options: Any) -> httpx2.Response:
        try:
            return self._http.request(method, self._origin() + path, **options)
        except httpx2.TransportError:
            problem = "The connection to repomcp broke, so the call may or may not have been carried out."
            raise Refusal(Code.UNAVAILABLE, f"{problem} Repeat it with the same request_id.") from None

    def _recall(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(self._memory.read_bytes()))
        return {}

    def _keep(self, state: dict[str, Any]) -> None:
        write_durably(self._memory, json.dumps(state).encode())


def _json(response: httpx2.Response) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(response.json())
    return {}


def _refusal(answer: dict[str, Any]) -> Refusal:
    code = {"too_large": Code.TOO_LARGE, "too_many_requests": Code.BUSY}.get(answer.get("error", ""), Code.FORBIDDEN)
    message = answer.get("error_description") or "The sign-in ended. Call again to ask anew."
    return Refusal(code, message.removeprefix(f"{code}: "))
