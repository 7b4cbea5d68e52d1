"""Where a draft lies, and the files that say what it consists of."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path

from django.conf import settings

from repos.git.location import DraftLocation, Location
from repos.system.durable import write_durably
from repos.system.folders import drafts_folder


@dataclass(frozen=True)
class PreviousFiles:
    """What a draft's folder held before an update that has not finished."""

    tree: str
    absent: list[str]


@dataclass(frozen=True)
class DraftState:
    """Replacing this file is the single step at which opening or syncing a draft takes effect."""

    # The commit that the draft's work is measured against: the owner's commit, plus their uncommitted work.
    base: str
    # The owner's commit. It is empty in a repository that had none.
    source_commit: str
    # The paths of the base that are not in the folder, or whose changes there can't land.
    absent: list[str]
    # The policy that decided which files the folder holds.
    policy_digest: str
    # The draft's content when it was last read. A lost folder is rebuilt from this.
    tree: str
    # The content when the model last finished.
    ready_tree: str = ""
    # Files in which a sync left conflict markers.
    conflicts: list[str] = field(default_factory=list)
    # False until the folder matches `tree`. With `previous` it must be updated, and without it built.
    is_written: bool = False
    previous: PreviousFiles | None = None
    # Set once the draft has landed or was discarded, so that a late call does not rebuild its folder.
    is_closed: bool = False


def stores_folder() -> Path:
    return Path(settings.STATE_DIR) / "drafts"


def new_draft_location(draft_id: str, source: Location) -> DraftLocation:
    # The folder has the checkout's name, which some build tools take as the project's.
    root = drafts_folder() / draft_id / Path(source.root).name
    store = str(stores_folder() / draft_id)
    return DraftLocation(str(root), store, store, source)


def read_state(location: Location) -> DraftState | None:
    """Returns the draft's state, or None if the draft was never completely opened."""
    try:
        return _parse_state(Path(location.git_dir, "state.json").read_bytes())
    except FileNotFoundError:
        return None


def write_state(location: Location, state: DraftState) -> None:
    write_durably(Path(location.git_dir, "state.json"), json.dumps(asdict(state)).encode())


def read_manifest(location: Location) -> Mapping[str, int]:
    """Returns, for each file of the base that the folder was given, the signature that it has while it is unchanged."""
    path = Path(location.git_dir, "manifest.json")
    status = path.stat()
    return _load_manifest(path, status.st_ino, status.st_mtime_ns)


def write_manifest(location: Location, signatures: Mapping[str, int]) -> None:
    write_durably(Path(location.git_dir, "manifest.json"), json.dumps(signatures).encode())


@lru_cache(maxsize=64)
def _parse_state(data: bytes) -> DraftState:
    values = json.loads(data)
    previous = values.pop("previous")
    return DraftState(**values, previous=PreviousFiles(**previous) if previous else None)


@lru_cache(maxsize=24)
def _load_manifest(path: Path, inode: int, modified_ns: int) -> dict[str, int]:
    signatures: dict[str, int] = json.loads(path.read_bytes())
    return signatures
