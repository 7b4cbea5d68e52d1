"""Picks this system's sandbox. Where none works, it refuses: it never falls back."""

import sys

from policies.refusal import Code, Refusal
from repos.sandbox import bubblewrap, host, seatbelt
from repos.sandbox.confinement import Confinement, Launch

_native = seatbelt if sys.platform == "darwin" else bubblewrap


def sandbox_problem() -> str | None:
    found: str | None = _native.problem()
    return found


def require_sandbox() -> None:
    if problem := sandbox_problem():
        raise Refusal(Code.UNAVAILABLE, f"Nothing was run, because no sandbox works here. Tell the owner: {problem}")


def prepare_launch(plan: Confinement, shell_command: str, cwd: str, *, sandboxed: bool) -> Launch:
    command = ["/bin/sh", "-c", shell_command]
    # Even with leave to do without, a copy needs the sandbox to appear at the checkout's own path.
    if not sandboxed and (not plan.copy or sandbox_problem()):
        return host.launch(plan, command, cwd)
    require_sandbox()
    launch: Launch = _native.launch(plan, command, cwd)
    return launch
