"""Finds checkouts beneath the owner's root folders, within budgets."""

import os
import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

import pygit2
from django.db import transaction

from policies import audit
from policies.base.paths import is_safe_name
from policies.base.text import one_line, quoted
from policies.refusal import Code, Refusal
from repos.checkout.dependency_folders import DEPENDENCY_FOLDERS
from repos.git.location import Location, locate
from repos.git.remotes import Identity, remotes_in
from repos.models import RootFolder
from repos.system.folders import real_folder

MAX_ROOTS = 32
MAX_DEPTH = 4
MAX_FOLDERS_A_ROOT = 5000
MAX_FOLDERS = 20_000
MAX_REPOSITORIES = 500

_SKIPPED = DEPENDENCY_FOLDERS | {"vendor", "venv", "site-packages", "__pycache__", "Library"}


@dataclass
class Scan:
    root: RootFolder
    checkouts: list[Location] = field(default_factory=list)
    folders: int = 0
    # The budget that ended it early, if one did.
    cut: str = ""
    missing: bool = False


def scan_roots(roots: Iterable[RootFolder]) -> list[Scan]:
    scans: list[Scan] = []
    for root in roots:
        folders = min(MAX_FOLDERS_A_ROOT, MAX_FOLDERS - sum(scan.folders for scan in scans))
        scans.append(_scan(root, folders, MAX_REPOSITORIES - sum(len(scan.checkouts) for scan in scans)))
    return scans


def identities_of(location: Location) -> dict[str, Identity | None]:
    """Through libgit2, because starting Git for each of 500 checkouts would take seconds."""
    try:
        return remotes_in({entry.name: entry.value or "" for entry in pygit2.Config(f"{location.common_dir}/config")})
    except (pygit2.GitError, OSError, ValueError):
        return {}


@transaction.atomic
def add_root(*, path: str, profile: str, actor: audit.Actor) -> RootFolder:
    real = real_folder(path)
    if not re.fullmatch(r"\w[\w .-]{0,63}", profile):
        raise Refusal(Code.INVALID_ARGUMENT, f"{quoted(profile)} is no profile name. Use a word, such as work.")
    if RootFolder.objects.exclude(path=real).count() >= MAX_ROOTS:
        raise Refusal(Code.TOO_LARGE, f"There can be {MAX_ROOTS} root folders. Remove one first.")
    audit.record(actor=actor, tool="root add", detail=f"{real}, profile {profile}")
    return RootFolder.objects.update_or_create(path=real, defaults={"profile": profile})[0]


@transaction.atomic
def remove_root(*, path: str, actor: audit.Actor) -> None:
    real = one_line(os.path.realpath(os.path.expanduser(one_line(path))))
    if not RootFolder.objects.filter(path=real).delete()[0]:
        raise Refusal(Code.NOT_FOUND, f"{quoted(path)} is not a root folder. Give one that `root list` shows.")
    audit.record(actor=actor, tool="root remove", detail=real)


def _scan(root: RootFolder, folders: int, repositories: int) -> Scan:
    scan = Scan(root, missing=os.path.realpath(root.path) != root.path or not os.path.isdir(root.path))
    # Shallow folders first, so that a budget cuts off the least likely ones.
    pending = deque([] if scan.missing else [(root.path, 0)])
    while pending:
        if scan.folders >= folders or len(scan.checkouts) >= repositories:
            scan.cut = "folders" if scan.folders >= folders else "repositories"
            break
        folder, depth = pending.popleft()
        scan.folders += 1
        if os.path.lexists(f"{folder}/.git") and (location := locate(folder)):
            scan.checkouts.append(location)
            if depth:
                continue
        beneath = _subfolders(folder)
        scan.cut = scan.cut or ("depth" if beneath and depth == MAX_DEPTH else "")
        pending.extend((path, depth + 1) for path in beneath[: folders + 1] if depth < MAX_DEPTH)
    return scan


def _subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            wanted = (each for each in entries if not each.name.startswith(".") and each.name not in _SKIPPED)
            return sorted(
                each.path for each in wanted if each.is_dir(follow_symlinks=False) and is_safe_name(each.name)
            )
    except OSError:
        return []
