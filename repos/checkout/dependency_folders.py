"""Recognises the folders into which package managers install libraries, and those in which tools keep caches."""

import os
import re
from collections.abc import Container

DEPENDENCY_FOLDERS = frozenset({"node_modules", "bower_components", "__pypackages__", ".tox", ".nox", ".yarn", "Pods"})
ENVIRONMENT_ENTRIES = ("pyvenv.cfg", "bin")
_VIRTUAL_ENVIRONMENT = re.compile(r"\.?(venv[\w.-]*|env)")
_CACHE_FOLDER = re.compile(r"\.(\w+_cache|cache|hypothesis|next|nuxt|turbo|parcel-cache|svelte-kit|gradle)")


def has_cache_name(path: str) -> bool:
    return bool(_CACHE_FOLDER.fullmatch(os.path.basename(path)))


def has_dependency_name(path: str) -> bool:
    """Returns whether the path ends in a usual name of a dependency folder or of a virtual environment."""
    name = os.path.basename(path)
    return name in DEPENDENCY_FOLDERS or bool(_VIRTUAL_ENVIRONMENT.fullmatch(name))


def is_virtual_environment(root: str, path: str) -> bool:
    """Returns whether the folder is a Python virtual environment with a usual name."""
    name = os.path.basename(path)
    return bool(_VIRTUAL_ENVIRONMENT.fullmatch(name)) and os.path.islink(f"{root}/{path}/bin/python")


def is_dependency_folder(root: str, path: str) -> bool:
    """Returns whether the folder holds installed libraries. It follows links, so it says nothing of where they are."""
    return os.path.basename(path) in DEPENDENCY_FOLDERS or is_virtual_environment(root, path)


def are_environment_entries(names: Container[str]) -> bool:
    """Returns whether a folder with these entries is a Python virtual environment, whatever its own name."""
    return all(name in names for name in ENVIRONMENT_ENTRIES)


def is_new_in_draft(path: str, names: Container[str], *, has_tracked_files: bool) -> bool:
    """Returns whether a draft ignores this folder, whatever Git's rules say, because an install made it.

    `names` are the folder's entries. Projects commit parts of `.yarn` on purpose.
    """
    name = os.path.basename(path)
    is_installed = (name in DEPENDENCY_FOLDERS and name != ".yarn") or are_environment_entries(names)
    return bool(path) and is_installed and not has_tracked_files
