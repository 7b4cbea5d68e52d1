"""What differs between a commit and another, or the working tree, as far as the policy shows it."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from policies.base.paths import is_within
from repos.checkout import Checkout
from repos.checkout.document import Document
from repos.checkout.patches import Patch, compare
from repos.git.status import LFS_POINTER
from repos.git.trees import FILE_MODES
from repos.system.handles import FileTooLarge
from repos.system.listing import MAX_READ_BYTES

_ABSENT = "000000"
_IN_WORKING_TREE = ""


@dataclass(frozen=True)
class Side:
    path: str
    mode: str
    blob: str


@dataclass(frozen=True)
class ChangedFile:
    old: Side | None
    new: Side | None

    @property
    def path(self) -> str:
        side = self.new or self.old
        return side.path if side else ""

    @property
    def kind(self) -> str:
        if not (self.old and self.new):
            return "added" if self.new else "deleted"
        mode = f", mode {self.old.mode[-3:]} to {self.new.mode[-3:]}" if self.old.mode != self.new.mode else ""
        return (f"renamed from {self.old.path}" if self.old.path != self.new.path else "modified") + mode


@dataclass(frozen=True)
class Comparison:
    files: list[ChangedFile]
    withheld: int


def changed_files(checkout: Checkout, base: str | None, head: str | None, *, within: str = "") -> Comparison:
    """No `head` means the working tree, new files included; no `base` means before the first commit."""
    files, withheld = [], 0
    for change in _raw_changes(checkout, base, head):
        old, new = (
            side if side and checkout.visible_in_history(side.path) else None for side in (change.old, change.new)
        )
        if any(side and is_within(side.path, within) for side in (old, new)):
            files.append(ChangedFile(old, new))
        withheld += not (old or new) and is_within(change.path, checkout.scope)
    return Comparison(sorted(files, key=lambda change: change.path), withheld)


def patch_for(checkout: Checkout, change: ChangedFile) -> Patch | None:
    """None where the file turns out to be unchanged: Git lists one whose time stamp alone has moved."""
    if any(side and side.mode not in FILE_MODES for side in (change.old, change.new)):
        return Patch(note="link or submodule, not shown")
    try:
        old, new = _document(checkout, change.old), _document(checkout, change.new)
    except FileTooLarge:
        return Patch(note="too large to compare")
    except OSError:
        return Patch(note="not readable")
    if old and new and (old.data == new.data or _is_lfs_content(old, new)):
        return None if change.kind == "modified" else Patch()
    # With line ends converted at checkout, every touched file differs from its blob.
    converted = old and new and old.text == new.text and change.kind == "modified"
    if converted and change.new and change.new.blob == _IN_WORKING_TREE and not _is_dirty(checkout, change.path):
        return None
    return compare(old, new)


def parse_raw(output: str) -> Iterator[ChangedFile]:
    records = iter(output.split("\0"))
    for record in records:
        if len(fields := record.removeprefix(":").split(" ")) == 5:
            old_mode, new_mode, old_blob, new_blob, letter = fields
            old_path = next(records, "")
            new_path = next(records, "") if letter.startswith(("R", "C")) else old_path
            new = Side(new_path, new_mode, new_blob if new_blob.strip("0") else _IN_WORKING_TREE)
            yield ChangedFile(
                None if old_mode == _ABSENT else Side(old_path, old_mode, old_blob),
                None if new_mode == _ABSENT else new,
            )


def _raw_changes(checkout: Checkout, base: str | None, head: str | None) -> list[ChangedFile]:
    git = checkout.git
    base = base or git.run("hash-object", "-t", "tree", "--stdin").decode().strip()
    renames = "--no-renames" if git.is_partial_clone() else "-M"
    options = ("--raw", "-z", "--no-abbrev", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty", renames)
    command = ("diff-tree", "-r", *options, base, head) if head else ("diff-index", *options, base)
    changes = {change.path: change for change in parse_raw(os.fsdecode(git.run(*command, "--")))}
    for entry in () if head else checkout.tree.status().entries:
        if entry.staged == "?":
            # It can also be in the base, after git rm --cached.
            known = changes.get(entry.path) or ChangedFile(None, None)
            changes[entry.path] = replace(known, new=Side(entry.path, known.old.mode if known.old else "100644", ""))
    return list(changes.values())


def _document(checkout: Checkout, side: Side | None) -> Document | None:
    if side is None:
        return None
    if side.blob == _IN_WORKING_TREE:
        return checkout.document(side.path, checkout.at("").read_listed_bytes(side.path))
    return checkout.document(side.path, checkout.tree.objects.read(side.blob, MAX_READ_BYTES))


def _is_lfs_content(old: Document, new: Document) -> bool:
    pointer = LFS_POINTER.fullmatch(old.data) if len(old.data) < 1024 else None
    return pointer is not None and pointer[1].decode() == hashlib.sha256(new.data).hexdigest()


def _is_dirty(checkout: Checkout, path: str) -> bool:
    return any(entry.path == path for entry in checkout.tree.status().entries)
