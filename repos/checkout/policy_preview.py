"""What a policy would mean for the files that are really in a checkout."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from policies.base.paths import is_safe_name, join, parents
from policies.rules import IGNORED, NOT_A_PLAIN_FILE, Rules
from policies.rules.document import PolicyDocument
from repos.checkout.checkout import Checkout
from repos.checkout.document import Document
from repos.checkout.registry import rules_for
from repos.system.handles import open_folder

WRITABLE, READABLE, HIDDEN = "writable", "readable", "hidden"
_SECRET_SCAN_S = 3


@dataclass
class Preview:
    # Paths by (access, the rule that decides it).
    groups: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    # Paths by (access now, access under the new policy).
    differences: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    secrets: list[tuple[str, int]] = field(default_factory=list)
    unscanned: int = 0


def preview_policy(saved: Checkout, policy: PolicyDocument) -> Preview:
    proposed, preview, shown = replace(saved, rules=rules_for(policy, saved.tree.location)), Preview(), []
    for path in saved.tree.listing().paths.all:
        access, reason = _access(proposed.rules, path)
        preview.groups[access, reason].append(path)
        if proposed.rules is not saved.rules and (before := _access(saved.rules, path)[0]) != access:
            preview.differences[before, access].append(path)
        shown += [path] if access != HIDDEN else []
    for path, reason in _unlisted(proposed):
        preview.groups[HIDDEN, reason].append(path)
    _find_secrets(proposed, shown, preview)
    return preview


def _access(rules: Rules, path: str) -> tuple[str, str]:
    if not (readable := rules.read(path)):
        return HIDDEN, readable.reason
    writable = rules.write(path) if rules.writes_anything else None
    return (WRITABLE, writable.reason) if writable else (READABLE, readable.reason)


def _unlisted(checkout: Checkout) -> Iterator[tuple[str, str]]:
    """What lies beside the listed files, hidden under any policy."""
    listing = checkout.tree.listing()
    folders = {"", *(folder for path in listing.paths.all for folder in parents(path))}
    for path in listing.unlisted_folders:
        yield f"{path}/", _reason(checkout, f"{path}/x")
    for folder in sorted(folders):
        with suppress(OSError), open_folder(checkout.root, folder) as handle, os.scandir(handle) as entries:
            for entry in entries:
                path = join(folder, entry.name)
                if is_safe_name(path) and path not in listing.versions and not entry.is_dir(follow_symlinks=False):
                    yield path, _reason(checkout, path)


def _reason(checkout: Checkout, path: str) -> str:
    if (denial := checkout.rules.denial(path)) is not None:
        return denial.reason
    return (IGNORED if checkout.tree.is_ignored(path) else NOT_A_PLAIN_FILE).reason


def _find_secrets(checkout: Checkout, paths: list[str], preview: Preview) -> None:
    deadline = time.monotonic() + _SECRET_SCAN_S
    for number, path in enumerate(paths):
        if time.monotonic() > deadline:
            preview.unscanned = len(paths) - number
            return
        with suppress(OSError):
            if found := Document(path, checkout.read_listed_bytes(path), masked=True).secrets:
                preview.secrets.append((path, len(found)))
