"""Makes a request that is sent twice happen once."""

from dataclasses import dataclass
from typing import Any, Self

from policies.base.signing import sign, token_hash
from policies.refusal import Code, Refusal
from sessions.models import Replay, Workspace


@dataclass(frozen=True)
class Request:
    workspace: Workspace
    id_hash: str
    digest: str

    @classmethod
    def of(cls, workspace: Workspace, request_id: str, tool: str, arguments: dict[str, Any]) -> Self:
        return cls(workspace, token_hash(request_id), sign("request", tool, arguments))

    def earlier_outcome(self) -> dict[str, Any] | None:
        earlier = Replay.objects.filter(workspace=self.workspace, request_hash=self.id_hash).first()
        if earlier and earlier.arguments_digest != self.digest:
            raise Refusal(Code.REQUEST_CONFLICT, "This request_id was used with other arguments. Use a new one.")
        return earlier.outcome if earlier else None

    def remember(self, outcome: dict[str, Any]) -> None:
        """In the transaction that makes the outcome true."""
        Replay.objects.create(
            workspace=self.workspace, request_hash=self.id_hash, arguments_digest=self.digest, outcome=outcome
        )
