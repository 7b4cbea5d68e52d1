"""Launches a command as an ordinary process of the owner's user, without a sandbox."""

import os
from contextlib import suppress

from repos.sandbox.confinement import Confinement, Launch
from repos.sandbox.toolchains import owner_home


def launch(confinement: Confinement, command: list[str], cwd: str, *, home: str = "") -> Launch:
    """Returns a Launch that runs the command unconfined, with a clean environment. `home` defaults to the owner's.

    A job in a copy runs at the copy's own path, and this function links the checkout's dependency folders into the
    copy.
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
