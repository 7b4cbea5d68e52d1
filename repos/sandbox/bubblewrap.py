"""The sandbox on Linux. It starts from an empty filesystem: a read-only / would still show the home folder."""

import os
import shutil
from functools import cache

from policies.base.paths import is_within
from policies.refusal import Refusal
from repos.sandbox.confinement import Confinement, Launch, state_folder
from repos.sandbox.toolchains import owner_home
from repos.system.programs import run_program

HOME = "/home/sandbox"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix/store", "/home/linuxbrew")
_PRIVATE_SYSTEM = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private")
_PACKAGE_CACHES = (".cargo/registry", ".cargo/git", "go/pkg/mod", ".m2/repository", ".local/lib")
_ISOLATION = ("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
# The sandbox ends with its first command, so after a TERM this one waits for the others to clean up.
_GRACE = 'trap "t=1" TERM; "$@"; s=$?; while [ -n "$t" ] && kill -0 -1 2>/dev/null; do sleep 0.1; done; exit $s'

Mount = tuple[str, ...]


def problem() -> str | None:
    if (program := shutil.which("bwrap")) is None:
        return "bubblewrap is not installed. Install it: apt install bubblewrap, or dnf install bubblewrap."
    if not _works(program):
        _works.cache_clear()
        return "bubblewrap can't start: this system forbids it user namespaces. See docs/troubleshooting.md."
    return None


def launch(plan: Confinement, command: list[str], cwd: str) -> Launch:
    mounts = [*_system(), ("--proc", "/proc"), ("--dev", "/dev"), *_outside(plan), *_checkout(plan)]
    # Outer folders first, and at one place the later mount wins.
    mounts.sort(key=lambda mount: mount[-1].count("/"))
    sealed = [("--remount-ro", folder) for folder in (*plan.hidden_folders, "/")]
    options = [*_ISOLATION, *(["--share-net"] if plan.network else []), *(w for m in (*mounts, *sealed) for w in m)]
    inner = ["/bin/sh", "-c", _GRACE, "sh", *command]
    return Launch(
        [shutil.which("bwrap") or "bwrap", *options, "--chdir", cwd, "--", *inner], plan.environment(HOME, "/tmp"), "/"
    )


@cache
def _works(program: str) -> bool:
    options = [*_ISOLATION, *(word for mount in _system() for word in mount), "--proc", "/proc", "--dev", "/dev"]
    try:
        return run_program([program, *options, "--", "/bin/sh", "-c", ":"], timeout_s=20, limit=1 << 16).code == 0
    except (OSError, Refusal):
        return False


def _system() -> list[Mount]:
    present = (path for path in _SYSTEM if os.path.isdir(path))
    return [("--symlink", os.readlink(path), path) if os.path.islink(path) else _read_only(path) for path in present]


def _outside(plan: Confinement) -> list[Mount]:
    home, shown = owner_home(), list(_SYSTEM)
    covered = [folder for folder in (home, plan.root) if any(is_within(folder, each) for each in shown)]
    mounts: list[Mount] = [("--tmpfs", folder) for folder in covered]
    mounts += [("--bind", str(plan.scratch.temporary), "/tmp"), ("--bind", str(plan.scratch.home), HOME)]
    for folder in sorted(plan.toolchains, key=len):
        if not any(is_within(folder, each) for each in shown) or any(is_within(folder, each) for each in covered):
            mounts.append(_read_only(folder))
            shown.append(folder)
    if not plan.network:
        caches = (name for name in _PACKAGE_CACHES if f"{home}/{name}" in plan.toolchains)
        mounts += [("--ro-bind", f"{home}/{name}", f"{HOME}/{name}") for name in caches]
    elif not is_within(resolver := os.path.realpath("/etc/resolv.conf"), "/etc"):
        mounts.append(("--ro-bind-try", resolver, resolver))
    private = [path for path in _PRIVATE_SYSTEM if os.access(path, os.R_OK)]
    private += [state_folder()] if any(is_within(state_folder(), each) for each in shown) else []
    return [*mounts, *(("--tmpfs", path) if os.path.isdir(path) else _unreadable(path) for path in private)]


def _checkout(plan: Confinement) -> list[Mount]:
    return [
        *([("--bind", plan.copy, plan.root)] if plan.copy else []),
        *(("--bind-try", path, path) for path in (*plan.writable, *plan.pinned)),
        *(("--ro-bind-try", path, path) for path in plan.read_only),
        *(("--ro-bind", source, path) for path, source in plan.replaced.items()),
        *(("--tmpfs", path) for path in (*plan.caches, *plan.hidden_folders)),
        *map(_unreadable, plan.hidden_files),
    ]


def _read_only(path: str) -> Mount:
    return ("--ro-bind", path, path)


def _unreadable(path: str) -> Mount:
    # A device on a mount that allows none: opening it fails.
    return ("--ro-bind", os.devnull, path)
