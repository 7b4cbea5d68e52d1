"""The description of a change: what each file holds before and after it."""

import hashlib
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from repos.system.handles import read_file
from repos.system.listing import MAX_READ_BYTES

# A step as the database stores it: {path, before, after}. Each side is None or {sha256, mode}.
StepRecord = dict[str, Any]


@dataclass(frozen=True)
class Content:
    """A file's bytes and permission bits."""

    data: bytes
    # None for a new file, which gets the owner's default mode.
    mode: int | None = None

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()


@dataclass(frozen=True)
class Step:
    """The change to one file. None on either side means that the file does not exist."""

    path: str
    before: Content | None
    after: Content | None

    def as_record(self) -> StepRecord:
        return {"path": self.path, "before": _side_record(self.before), "after": _side_record(self.after)}


@dataclass(frozen=True)
class Batch:
    """Steps that are applied together. The folders that their files need are created without being listed."""

    steps: Sequence[Step]
    folders_to_create: Sequence[str] = ()
    # Each is removed only if it is empty afterwards.
    folders_to_remove: Sequence[str] = ()

    @property
    def paths(self) -> list[str]:
        return [step.path for step in self.steps]

    @property
    def contents(self) -> list[Content]:
        return [side for step in self.steps for side in (step.before, step.after) if side]


def read_content(root: str, path: str, limit: int = MAX_READ_BYTES) -> Content:
    """Reads a plain file of the checkout, without applying the policy. Raises OSError."""
    data, status = read_file(root, path, limit)
    return Content(data, stat.S_IMODE(status.st_mode))


def recorded_hash(side: dict[str, Any] | None) -> str | None:
    """Returns the hash in one side of a StepRecord, or None if the file did not exist."""
    return side["sha256"] if side else None


def _side_record(content: Content | None) -> dict[str, Any] | None:
    return {"sha256": content.sha256, "mode": content.mode} if content else None
