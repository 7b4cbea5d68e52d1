"""The intent file, which describes the batch being applied so that a crash can be recovered from."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from django.conf import settings

from policies.rules.denylist import STAGING_PREFIX
from repos.edits.steps import StepRecord
from repos.system.durable import write_durably
from repos.system.edit_lock import checkout_key


@dataclass(frozen=True)
class Intent:
    id: str
    root: str
    steps: list[StepRecord]
    created_folders: list[str]
    emptied_folders: list[str]
    # Files that must make way for a folder, and folders that must make way for a file.
    displaced: list[str] = field(default_factory=list)

    def staged_name(self, step_number: int) -> str:
        """Returns the temporary name of a step's new content, which lies beside its target."""
        return f"{STAGING_PREFIX}{self.id}-{step_number}.new"

    def backup_name(self, step_number: int) -> str:
        """Returns the temporary name of the file that a step replaces or deletes."""
        return f"{STAGING_PREFIX}{self.id}-{step_number}.old"

    def displaced_name(self, number: int) -> str:
        return f"{STAGING_PREFIX}{self.id}-{number}.displaced"


def intents_folder() -> Path:
    return Path(settings.STATE_DIR) / "intents"


def write_intent(intent: Intent) -> None:
    write_durably(_path(intent.root), json.dumps(asdict(intent)).encode())


def read_intent(root: str) -> Intent | None:
    try:
        return Intent(**json.loads(_path(root).read_bytes()))
    except FileNotFoundError:
        return None


def remove_intent(root: str) -> None:
    _path(root).unlink()


def interrupted_roots() -> list[str]:
    """Returns the checkouts that have an intent file, and so a batch that may be half applied."""
    roots = []
    for path in intents_folder().glob("*.json"):
        with suppress(FileNotFoundError):
            roots.append(json.loads(path.read_bytes())["root"])
    return roots


def _path(root: str) -> Path:
    return intents_folder() / f"{checkout_key(root)}.json"
