"""Gives a job on Linux empty, writable caches inside a read-only node_modules. Vitest, for one, fails without them."""

import os
from collections.abc import Callable

from repos.sandbox.confinement import Confinement

# A bwrap option and its arguments, of which the last is the path inside the sandbox.
Mount = tuple[str, ...]

_CACHE_NAMES = (".cache", ".tmp", ".vite", ".vite-temp", ".vitest", ".astro")
# bwrap takes at most 9,000 arguments.
_MAX_FOLDERS = 100


def node_cache_mounts(confinement: Confinement, can_mount: Callable[[list[Mount]], bool]) -> list[Mount]:
    """Returns the mounts of the caches. They must come after the mounts of the dependency folders.

    A cache that the owner's folder lacks has no mount point, so a read-only overlay adds one. Where overlays don't
    work, as before bubblewrap 0.11, only the caches that exist are replaced.
    """
    folders = _read_only_node_modules(confinement)
    caches = [f"{folder}/{name}" for folder in folders for name in _CACHE_NAMES]
    existing = [path for path in caches if os.path.isdir(path) and not os.path.islink(path)]
    missing = [path for path in caches if not os.path.lexists(path)]
    overlays = _overlays(confinement, sorted(set(map(os.path.dirname, missing))))
    if overlays and can_mount(overlays):
        return [*overlays, *(("--tmpfs", path) for path in (*existing, *missing))]
    return [("--tmpfs", path) for path in existing]


def _read_only_node_modules(confinement: Confinement) -> list[str]:
    """Returns the folders, those nearest to the root first."""
    read_only = set(confinement.dependencies).intersection(confinement.read_only)
    folders = [folder for folder in read_only if os.path.basename(folder) == "node_modules"]
    return sorted(folders, key=lambda folder: (folder.count("/"), folder))[:_MAX_FOLDERS]


def _overlays(confinement: Confinement, folders: list[str]) -> list[Mount]:
    if not folders:
        return []
    layer = confinement.scratch.own / "node-caches"
    for name in _CACHE_NAMES:
        (layer / name).mkdir(parents=True, exist_ok=True)
    # The later source is the upper layer, so the owner's own entries win.
    return [("--overlay-src", str(layer), "--overlay-src", folder, "--ro-overlay", folder) for folder in folders]
