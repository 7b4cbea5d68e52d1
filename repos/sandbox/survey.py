"""Finds what a job must not read or write in a checkout. It looks at ignored files too: secrets usually are."""

import os
import re
from dataclasses import dataclass, field
from functools import lru_cache

from policies.base.paths import is_safe_name, join
from policies.refusal import Code, Refusal
from policies.rules import Rules
from policies.rules.denylist import VERSION_CONTROL
from repos.checkout import Checkout
from repos.checkout.dependency_folders import DEPENDENCY_FOLDERS
from repos.system.handles import open_folder
from repos.system.signature import TOO_RECENT, signature

BUILD_FOLDERS = frozenset({"dist", "build", "coverage", "target", "out"})
# Tools fail where they can't write these, so a job gets empty ones of its own.
_CACHES = re.compile(r"\.(\w+_cache|cache|hypothesis|next|nuxt|turbo|parcel-cache|svelte-kit|gradle)")
_VIRTUAL_ENVIRONMENT = re.compile(r"\.?(venv[\w.-]*|env)")
_MAX_MARKS = 2000


@dataclass
class Survey:
    hidden_files: list[str] = field(default_factory=list)
    hidden_folders: list[str] = field(default_factory=list)
    read_only: list[str] = field(default_factory=list)
    caches: list[str] = field(default_factory=list)
    dependencies: list[str] = field(default_factory=list)
    # To look into next.
    folders: list[str] = field(default_factory=list)

    def add(self, other: "Survey") -> None:
        for name, paths in vars(other).items():
            getattr(self, name).extend(paths)


def survey(checkout: Checkout) -> Survey:
    rules, seen = _memory(checkout.root, checkout.rules)
    found = Survey(folders=[""])
    while found.folders:
        folder = found.folders.pop()
        try:
            version = signature(os.lstat(f"{checkout.root}/{folder}"))
            if version == TOO_RECENT or seen.get(folder, (TOO_RECENT,))[0] != version:
                seen[folder] = (version, _look_into(checkout, folder, rules))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            # What we can't list we can't vet, and a job could make it readable again.
            found.hidden_folders.append(folder)
            continue
        if seen[folder][1] is not _NOTHING:
            found.add(seen[folder][1])
    if sum(map(len, vars(found).values())) > _MAX_MARKS:
        problem = f"The sandbox would have to cover over {_MAX_MARKS:,} single paths in this checkout."
        raise Refusal(Code.TOO_LARGE, f"{problem} The owner can exclude whole folders instead of files.")
    return found


def is_virtual_environment(root: str, path: str) -> bool:
    return bool(_VIRTUAL_ENVIRONMENT.fullmatch(path.rpartition("/")[2])) and os.path.islink(f"{root}/{path}/bin/python")


_NOTHING = Survey()


@lru_cache(maxsize=8)
def _memory(root: str, rules: Rules) -> tuple[Rules, dict[str, tuple[int, Survey]]]:
    """The rules without the excludes of dependency and build folders, and what each folder held when last seen."""
    read = rules.document.read
    kept = [each for each in read.exclude if each.removeprefix("**/").removesuffix("/**") not in _USABLE]
    document = rules.document.model_copy(update={"read": read.model_copy(update={"exclude": kept})})
    return Rules(document, protected=rules.protected), {}


_USABLE = DEPENDENCY_FOLDERS | BUILD_FOLDERS | {".venv", "venv"}


def _look_into(checkout: Checkout, folder: str, rules: Rules) -> Survey:
    root = checkout.root
    found, shallow = Survey(), _is_dependency(root, folder)
    already_read_only = shallow or any(_is_guarded(rules, each, True) for each in _dot_folders(folder))
    with open_folder(root, folder) as handle, os.scandir(handle) as entries:
        for entry in entries:
            path, is_folder = join(folder, entry.name), entry.is_dir(follow_symlinks=False)
            if entry.is_symlink():
                continue
            if entry.name in VERSION_CONTROL:
                found.read_only.append(path)
            elif is_folder and (rules.hides_folder(path) if is_safe_name(path) else True):
                found.hidden_folders.append(path)
            elif not is_folder and (rules.denial(path) is not None or not entry.is_file()):
                found.hidden_files.append(path)
            elif shallow:
                # Packages hold certificates and test keys that they need, so only the top is vetted.
                continue
            elif not is_folder and _has_other_names(entry) and not checkout.tree.is_ignored(path):
                # Its other name could be anywhere. Build tools link their own, ignored, output.
                found.hidden_files.append(path)
            elif is_folder and _is_dependency(root, path):
                found.dependencies.append(path)
                found.folders.append(path)
            elif is_folder and _CACHES.fullmatch(entry.name):
                found.caches.append(path)
            else:
                guarded = entry.name.startswith(".") and not already_read_only and _is_guarded(rules, path, is_folder)
                found.read_only += [path] * guarded
                found.folders += [path] * is_folder
    return _NOTHING if found == _NOTHING else found


def _has_other_names(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.stat(follow_symlinks=False).st_nlink > 1
    except FileNotFoundError:
        return False


def _is_dependency(root: str, path: str) -> bool:
    return path.rpartition("/")[2] in DEPENDENCY_FOLDERS or is_virtual_environment(root, path)


def _is_guarded(rules: Rules, path: str, is_folder: bool) -> bool:
    return not rules.write(f"{path}/any" if is_folder else path)


def _dot_folders(folder: str) -> list[str]:
    names = folder.split("/")
    return ["/".join(names[: number + 1]) for number, name in enumerate(names) if name.startswith(".")]
