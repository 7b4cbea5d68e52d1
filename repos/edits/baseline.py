"""The state of a checkout before a job, kept so that whatever the job does to readable files can be undone.

Content that Git already holds byte for byte is not copied.
"""

import hashlib
import json
import os
import time
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from django.conf import settings

from policies.rules import Rules
from repos.checkout import Checkout
from repos.edits import journal
from repos.edits.planning import read_content
from repos.edits.steps import Content
from repos.git.objects import blob_id
from repos.system.durable import write_durably
from repos.system.listing import MAX_READ_BYTES, Listing
from repos.system.signature import TOO_RECENT

# Well within the time for which a clean-up leaves unreferenced content alone.
_REUSED_FOR_S = 6 * 3600
_WORTH_ASKING_GIT = 20
_PRESENT = 1


class Entry(NamedTuple):
    """With no hash, the file is hidden or too large, and its content was not kept."""

    signature: int
    sha256: str = ""
    mode: int = 0
    blob: str = ""


@dataclass
class Baseline:
    entries: dict[str, Entry] = field(default_factory=dict)
    name: str = ""
    listing: Listing | None = None
    since: float = field(default_factory=time.monotonic)

    def content(self, checkout: Checkout, path: str) -> Content:
        entry = self.entries[path]
        if entry.blob:
            return Content(checkout.tree.objects.read(entry.blob, MAX_READ_BYTES), entry.mode)
        return journal.load(entry.sha256, entry.mode)


def baselines_folder() -> Path:
    return Path(settings.STATE_DIR) / "baselines"


def take_baseline(checkout: Checkout) -> Baseline:
    """Call it under the edit lock. It reads only the files that changed since the last one."""
    latest, listing = _latest(str(settings.STATE_DIR), checkout.root, checkout.rules), checkout.tree.listing()
    last = latest[0] if latest and time.monotonic() - latest[0].since < _REUSED_FOR_S else Baseline()
    if last.listing is listing:
        return last
    entries = {
        path: entry for path, entry in last.entries.items() if TOO_RECENT != entry[0] == listing.versions.get(path)
    }
    fresh = [path for path in listing.paths.all if path not in entries]
    in_git = _blobs_in_index(checkout) if len(fresh) > _WORTH_ASKING_GIT else set()
    room = checkout.rules.limits.retained_output_bytes
    for path in fresh:
        entries[path], size = _keep(checkout, path, int(listing.versions[path]), in_git, room)
        room -= size
    entries |= {path: Entry(version) for path, version in unserved(listing).items()}
    data = json.dumps(entries).encode()
    latest[:] = [Baseline(entries, hashlib.sha256(data).hexdigest(), listing, last.since)]
    write_durably(baselines_folder() / latest[0].name, data, sync=False)
    return latest[0]


def unserved(listing: Listing) -> dict[str, int]:
    """Links, special files and nested repositories. What a job does to them can be told, but not undone."""
    return {**listing.others, **dict.fromkeys((f"{path}/.git" for path in listing.nested_repositories), _PRESENT)}


def load_baseline(name: str) -> Baseline:
    stored = json.loads((baselines_folder() / name).read_bytes())
    return Baseline({path: Entry(*entry) for path, entry in stored.items()}, name)


@lru_cache(maxsize=8)
def _latest(state: str, root: str, rules: Rules) -> list[Baseline]:
    return []


def _blobs_in_index(checkout: Checkout) -> set[str]:
    records = os.fsdecode(checkout.git.run("ls-files", "--stage", "-z")).split("\0")[:-1]
    return {record.split(" ", 2)[1] for record in records}


def _keep(checkout: Checkout, path: str, version: int, in_git: set[str], room: int) -> tuple[Entry, int]:
    """The entry, and how many bytes were copied for it."""
    try:
        content = read_content(checkout.root, path, MAX_READ_BYTES) if checkout.rules.can_read(path) else None
    except OSError:
        content = None
    if content is None:
        return Entry(version), 0
    blob = blob_id(content.data, "sha256" if len(next(iter(in_git))) == 64 else "sha1") if in_git else ""
    if blob in in_git:
        return Entry(version, content.sha256, content.mode or 0, blob), 0
    if len(content.data) > min(room, checkout.rules.limits.edit_file_bytes):
        return Entry(version), 0
    journal.store(content, sync=False)
    return Entry(version, content.sha256, content.mode or 0), len(content.data)
