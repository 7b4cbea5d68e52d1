"""Makes a request that is sent twice take effect once."""

from dataclasses import dataclass
from typing import Any, Self

from policies.base.signing import sign, token_hash
from policies.quoting import to_stored
from policies.refusal import Code, Refusal
from repos.edits.summary import load_summary
from sessions.models import Replay, Workspace


@dataclass(frozen=True)
class IdempotentRequest:
    """A call with a request_id. `digest` covers its tool and arguments."""

    workspace: Workspace
    id_hash: str
    digest: str

    @classmethod
    def of(cls, workspace: Workspace, request_id: str, tool: str, arguments: dict[str, Any]) -> Self:
        return cls(workspace, token_hash(request_id), sign("request", tool, arguments))

    def earlier_outcome(self) -> dict[str, Any] | None:
        """Returns the stored outcome if this request already ran. Refuses an id reused with other arguments."""
        earlier = Replay.objects.filter(workspace=self.workspace, request_hash=self.id_hash).first()
        if earlier and earlier.arguments_digest != self.digest:
            raise Refusal(Code.REQUEST_CONFLICT, "This request_id was used with other arguments. Use a new one.")
        return load_summary(earlier.outcome) if earlier else None

    def remember(self, outcome: dict[str, Any]) -> None:
        """Stores the outcome. Call it in the transaction that commits the change."""
        Replay.objects.create(
            workspace=self.workspace,
            request_hash=self.id_hash,
            arguments_digest=self.digest,
            outcome=to_stored(outcome),
        )
