"""The file that keeps a client's sign-in between runs. It holds a refresh token, or a request that awaits approval.

The file names no address, so a sign-in still works after the server moves to another port.
"""

from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from repos.system.durable import write_durably


class Credentials(BaseModel):
    """The client id and refresh token of an approved sign-in."""

    client_id: str
    refresh_token: str


class SignInRequest(BaseModel):
    """An authorization request that the owner has not answered yet."""

    client_id: str
    # The PKCE code verifier.
    verifier: str
    # The server recognizes a request by the exact query string of its URL, and by the cookie that it set.
    query: str
    cookie: str = ""


_CONTENT = TypeAdapter[Credentials | SignInRequest](Credentials | SignInRequest)


class CredentialsFile:
    """The owner-only file that keeps a client's refresh token, or its unanswered sign-in request, between runs."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def load(self) -> Credentials | SignInRequest | None:
        """Returns what was saved, or None if the file is missing, cleared or damaged."""
        try:
            return _CONTENT.validate_json(self._path.read_bytes())
        except (OSError, ValidationError):
            return None

    def save(self, content: Credentials | SignInRequest) -> None:
        write_durably(self._path, content.model_dump_json().encode())

    def clear(self) -> None:
        write_durably(self._path, b"{}")
