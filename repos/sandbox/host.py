"""A command as a plain process of the owner's."""

import os
from contextlib import suppress

from repos.sandbox.confinement import Confinement, Launch
from repos.sandbox.toolchains import owner_home


def launch(plan: Confinement, command: list[str], cwd: str, *, home: str = "") -> Launch:
    environment = plan.environment(home or owner_home(), str(plan.scratch.temporary))
    if not plan.copy:
        return Launch(command, environment, cwd)
    for folder in plan.dependencies:
        with suppress(OSError):
            os.symlink(folder, plan.copy + folder.removeprefix(plan.root))
    # An editable install points at the real checkout, so the copy must come first.
    environment["PYTHONPATH"] = f"{plan.copy}/src:{plan.copy}"
    return Launch(command, environment, plan.copy + cwd.removeprefix(plan.root))
