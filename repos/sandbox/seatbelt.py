"""The sandbox on macOS. It has no mounts, so a copy runs where it lies. This profile has not been run on a Mac."""

import os
from collections.abc import Iterable

from repos.sandbox import host
from repos.sandbox.confinement import Confinement, Launch, state_folder
from repos.sandbox.toolchains import owner_home

PROGRAM = "/usr/bin/sandbox-exec"
_SYSTEM = """
    /usr /bin /sbin /opt /System/Library /System/Cryptexes /System/Volumes/Preboot /Library/Apple /Library/Developer
    /Library/Frameworks /Library/Java /Applications/Xcode.app /private/etc /private/var/db/timezone
    /private/var/db/dyld /private/var/select /nix/store
"""
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))"""
_NETWORK = """\
(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))"""


def problem() -> str | None:
    return None if os.path.exists(PROGRAM) else f"This macOS has no {PROGRAM}."


def launch(plan: Confinement, command: list[str], cwd: str) -> Launch:
    inner = host.launch(plan, command, cwd, home=str(plan.scratch.home))
    return Launch([PROGRAM, "-p", profile(plan), *inner.command], inner.environment, inner.cwd)


def profile(plan: Confinement) -> str:
    """A later rule wins over an earlier one."""
    own = [str(plan.scratch.home), str(plan.scratch.temporary), *([plan.copy] if plan.copy else [])]
    rules = [
        _BASE,
        _rule("allow file-read*", _SYSTEM.split()),
        _rule("deny file-read-data", [owner_home(), plan.root]),
        _rule("allow file-read*", [*map(os.path.realpath, plan.toolchains), *plan.read_only]),
        _rule("allow file-read* file-write*", plan.writable),
        _rule("deny file-write*", [*plan.read_only, *plan.caches]),
        _rule("deny file-write-unlink", plan.pinned, "literal"),
        _rule("deny file-read-data file-write*", [state_folder(), *plan.hidden_files, *plan.hidden_folders]),
        _rule("allow file-read* file-write*", own),
        _NETWORK if plan.network else "",
    ]
    return "\n".join(filter(None, rules))


def _rule(action: str, paths: Iterable[str], kind: str = "subpath") -> str:
    escaped = (path.replace("\\", "\\\\").replace('"', '\\"') for path in paths)
    filters = " ".join(f'({kind} "{path}")' for path in escaped)
    # A rule with no filter would apply to everything.
    return f"({action} {filters})" if filters else ""
