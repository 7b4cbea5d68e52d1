"""What a batch does to each file."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class Content:
    data: bytes
    # None for a new file, which gets the owner's usual mode.
    mode: int | None = None

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


@dataclass(frozen=True)
class Step:
    """None on either side means that the file does not exist."""

    path: str
    before: Content | None
    after: Content | None

    def as_record(self) -> dict[str, Any]:
        return {"path": self.path, "before": _record(self.before), "after": _record(self.after)}


def recorded_hash(side: dict[str, Any] | None) -> str | None:
    return side["sha256"] if side else None


def _record(content: Content | None) -> dict[str, Any] | None:
    return {"sha256": content.sha256, "mode": content.mode} if content else None
