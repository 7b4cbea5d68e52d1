"""Launches a command as an ordinary process of the owner's user, without a sandbox."""

import os
from contextlib import suppress

from repos.sandbox.confinement import Confinement, Launch
from repos.sandbox.toolchains import owner_home


def launch(confinement: Confinement, command: list[str], cwd: str, *, home: str = "") -> Launch:
    """Returns a launch with a clean environment and no restrictions. `home` defaults to the owner's home folder.

    Without mounts, a copy runs at its own path. This links the checkout's dependency folders into it.
    """
    environment = confinement.environment(home or owner_home(), str(confinement.scratch.temporary))
    if not confinement.copy:
        return Launch(command, environment, cwd)
    for folder in confinement.dependencies:
        with suppress(OSError):
            os.symlink(folder, _path_in_copy(confinement, folder))
    # An editable install points at the real checkout, so the copy must come first.
    environment["PYTHONPATH"] = f"{confinement.copy}/src:{confinement.copy}"
    return Launch(command, environment, _path_in_copy(confinement, cwd))


def _path_in_copy(confinement: Confinement, path: str) -> str:
    return confinement.copy + path.removeprefix(confinement.root)
