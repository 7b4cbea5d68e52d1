"""Signs in through the owner's approval, and sends MCP requests."""

import json
import threading
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any

import httpx2

from policies.refusal import Code, Refusal
from repomcp_site.client.credentials import Credentials, CredentialsFile, SignInRequest
from repomcp_site.client.errors import connection_broken, server_refusal
from repomcp_site.client.oauth import OAuthClient

_MCP_HEADERS = {
    "accept": "application/json, text/event-stream",
    "content-type": "application/json",
    "mcp-protocol-version": "2025-11-25",
}
_APPROVAL_CODE_HEADER = "Repomcp-Approval-Code"
_TIMEOUT_S = 58


class Pending(Refusal):
    """Raised while the sign-in waits for the owner's answer."""

    def __init__(self, approval_code: str) -> None:
        super().__init__(Code.FORBIDDEN, f"Ask the user to approve request {approval_code} in the repomcp admin.")
        self.approval_code = approval_code


class Connection:
    """One client's connection to the server. Several threads may share it.

    `origin` returns the server's current address, which can change between requests. `name` is the client's name as the
    owner sees it. `credentials_path` is the file that keeps the sign-in between runs.
    """

    def __init__(self, origin: Callable[[], str], name: str, credentials_path: Path) -> None:
        self._origin = origin
        self._name = name
        self._file = CredentialsFile(credentials_path)
        # The server speaks plain HTTP on loopback, so loading certificates would only cost time.
        self._http = httpx2.Client(trust_env=False, timeout=_TIMEOUT_S, verify=False)
        self._sign_in_lock = threading.Lock()
        self._access_token = ""

    def request(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        """Sends an MCP request, signing in first if need be, and returns the JSON-RPC response.

        Raises Pending while the sign-in awaits approval, and another Refusal if the sign-in or the HTTP request fails.
        """
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        response = self._post_mcp(body)
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            # The access token has expired or was revoked. The second attempt signs in again.
            response = self._post_mcp(body)
        message = _json_object(response)
        if "jsonrpc" not in message:
            raise server_refusal(message.get("error"), message.get("error_description"))
        return message

    def sign_in(self) -> str:
        """Returns an access token. If there is none, refreshes the saved sign-in or asks the owner for a new one.

        It never waits: it raises Pending until the owner has answered, and another Refusal if the sign-in fails.
        """
        with self._sign_in_lock:
            if not self._access_token:
                self._access_token = self._new_access_token()
            return self._access_token

    def _post_mcp(self, body: str) -> httpx2.Response:
        headers = {**_MCP_HEADERS, "authorization": f"Bearer {self.sign_in()}"}
        response = self._send("POST", "/mcp", content=body, headers=headers)
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            self._access_token = ""
        return response

    def _new_access_token(self) -> str:
        oauth = OAuthClient(self._origin(), self._name)
        saved = self._file.load()
        if isinstance(saved, Credentials) and (access_token := oauth.refresh(saved)):
            return access_token
        request = saved if isinstance(saved, SignInRequest) else oauth.start_sign_in()
        tokens = oauth.finish_sign_in(request, self._poll_approval(request))
        if tokens.refresh_token:
            self._file.save(Credentials(client_id=request.client_id, refresh_token=tokens.refresh_token))
        return tokens.access_token

    def _poll_approval(self, request: SignInRequest) -> str:
        """Asks the server once whether the owner has answered the sign-in request, and returns the redirect URL if so.

        The first call files the request with the server. Until it is answered, this saves it to the credentials file
        and raises Pending. Afterwards it clears that file.
        """
        page = self._send("GET", f"/oauth/authorize?{request.query}", headers={"cookie": request.cookie})
        if approval_code := page.headers.get(_APPROVAL_CODE_HEADER):
            if set_cookie := page.headers.get("set-cookie"):
                request.cookie, _, _attributes = set_cookie.partition(";")
            self._file.save(request)
            raise Pending(approval_code)
        # The server gives its answer only once, so this request can't be used again.
        self._file.clear()
        if "location" not in page.headers:
            raise server_refusal()
        return page.headers["location"]

    def _send(self, method: str, path: str, **options: Any) -> httpx2.Response:
        try:
            return self._http.request(method, self._origin() + path, **options)
        except httpx2.TransportError:
            raise connection_broken() from None


def _json_object(response: httpx2.Response) -> dict[str, Any]:
    """Returns the JSON object in the response, or an empty one if the body is anything else."""
    try:
        return dict(response.json())
    except (ValueError, TypeError):
        return {}
