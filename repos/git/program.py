"""Runs the Git program to read. Only `repos.git.writing` runs it otherwise."""

import os
import shutil
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from policies.refusal import Code, Refusal
from policies.rules.document import MIB
from repos.git.location import Location
from repos.system.programs import ProgramResult, run_program
from repos.system.signature import combined_signature

T = TypeVar("T")

TIMEOUT_S = 40

_MAX_OUTPUT_BYTES = 256 * MIB
_MAX_CONFIG_BYTES = 16 * MIB
_FILTER_KEYS = ("clean", "smudge", "process", "required")

# These keep a repository's config from running programs, using the network or changing the output that we parse.
SAFE_CONFIG = {
    "core.fsmonitor": "",
    "core.hooksPath": os.devnull,
    "core.excludesFile": os.devnull,
    "core.alternateRefsCommand": "",
    "core.quotePath": "false",
    "color.ui": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "i18n.logOutputEncoding": "UTF-8",
    "log.follow": "false",
    "log.showSignature": "false",
    "protocol.allow": "never",
    "submodule.recurse": "false",
    "status.submoduleSummary": "false",
}
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
}
_INHERITED_VARIABLES = ("PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "DEVELOPER_DIR")

MISSING_OBJECT = (
    "This partial clone lacks a blob or other object that the answer needs, and nothing is fetched. "
    "Ask the owner to fetch it, or ask for less history."
)


class _Cached(NamedTuple, Generic[T]):
    """Pairs a value with the signature of the files that it came from, so that threads replace both at once."""

    signature: tuple[int, ...] | None
    value: T


class Git:
    """Runs Git commands in one checkout, with hooks, filters, fsmonitor and transports disabled."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._config: _Cached[dict[str, str]] = _Cached(None, {})
        self._ignores_case = _Cached(None, False)

    def run(self, *arguments: str, stdin: bytes = b"", limit: int = _MAX_OUTPUT_BYTES) -> bytes:
        """Runs a Git command and returns its output. Raises a Refusal if it fails or outputs over `limit` bytes."""
        result = self.run_unchecked(*arguments, stdin=stdin, limit=limit)
        if result.code != 0:
            # Don't pass on Git's error text: it can contain denied file names and this machine's paths.
            if self.is_partial_clone():
                raise Refusal(Code.UNAVAILABLE, MISSING_OBJECT)
            raise Refusal(Code.UNAVAILABLE, f"git {arguments[0]} failed here. Ask the owner to check the repository.")
        return result.output

    def run_unchecked(self, *arguments: str, stdin: bytes = b"", limit: int = _MAX_OUTPUT_BYTES) -> ProgramResult:
        """Runs a Git command and returns its result, whatever its exit code.

        It still raises a Refusal if Git times out or outputs over `limit` bytes.
        """
        overrides = SAFE_CONFIG | filter_overrides(self.config())
        return self._execute(arguments, overrides=overrides, stdin=stdin, limit=limit)

    def config(self) -> Mapping[str, str]:
        """Returns the checkout's effective Git config. A key that is set several times has its last value."""
        signature = combined_signature([*self._repository_config_files(), *_global_config_files()])
        cached = self._config
        if signature is not None and signature == cached.signature:
            return cached.value
        result = self._execute(("config", "--list", "-z"), overrides={}, stdin=b"", limit=_MAX_CONFIG_BYTES)
        if result.code != 0:
            raise Refusal(Code.UNAVAILABLE, "Git can't read this repository's config. Ask the owner to check it.")
        config = _parse_config(result.output)
        # An included file can change, or start to apply, while the signature stays the same. So don't cache then.
        has_includes = any(name.startswith("include") for name in config)
        self._config = _Cached(None if has_includes else signature, config)
        return config

    def is_set(self, name: str) -> bool:
        """Returns whether a boolean config key is true. `name` must be in lower case."""
        return self.config().get(name, "").lower() in ("true", "yes", "on", "1")

    def ignores_case(self) -> bool:
        """Returns whether core.ignorecase is true. The answer is cached until the repository's own config changes."""
        signature = combined_signature(self._repository_config_files())
        if signature is None or signature != self._ignores_case.signature:
            self._ignores_case = _Cached(signature, self.is_set("core.ignorecase"))
        return self._ignores_case.value

    def is_shallow(self) -> bool:
        return os.path.exists(f"{self.location.common_dir}/shallow")

    def is_partial_clone(self) -> bool:
        return any(name == "extensions.partialclone" or name.endswith(".promisor") for name in self.config())

    def _repository_config_files(self) -> list[str]:
        return [f"{self.location.common_dir}/config", f"{self.location.git_dir}/config.worktree"]

    def _execute(
        self, arguments: Sequence[str], *, overrides: Mapping[str, str], stdin: bytes, limit: int
    ) -> ProgramResult:
        location_options = (
            "-C",
            self.location.root,
            f"--git-dir={self.location.git_dir}",
            f"--work-tree={self.location.root}",
        )
        command = (git_program(), "--no-pager", *location_options, *arguments)
        return run_program(
            command, environment=git_environment(overrides), stdin=stdin, timeout_s=TIMEOUT_S, limit=limit
        )


@cache
def git_program() -> str:
    """Returns the absolute path of the Git program. Raises a Refusal if it is not installed."""
    path = shutil.which("git")
    if path is None:
        raise Refusal(Code.UNAVAILABLE, "Git is not installed. Install Git 2.31 or later.")
    return os.path.abspath(path)


def split_records(output: bytes) -> list[str]:
    """Returns the records in the output of a command run with -z, each of which ends in a NUL."""
    return os.fsdecode(output).split("\0")[:-1]


def _global_config_files() -> list[str]:
    home = os.environ.get("HOME", "")
    config_home = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    return [os.environ.get("GIT_CONFIG_GLOBAL", f"{home}/.gitconfig"), f"{config_home}/git/config", "/etc/gitconfig"]


def _parse_config(output: bytes) -> dict[str, str]:
    """Parses the output of `git config --list -z`, in which a key with no value means true."""
    config = {}
    for entry in output.split(b"\0"):
        if entry:
            name, separator, value = os.fsdecode(entry).partition("\n")
            config[name] = value if separator else "true"
    return config


def filter_overrides(config: Mapping[str, str]) -> dict[str, str]:
    """Returns overrides that blank every configured filter driver, since no single setting disables them all."""
    overrides = {}
    for name in config:
        if name.startswith("filter."):
            driver, _, _ = name.rpartition(".")
            for key in _FILTER_KEYS:
                overrides[f"{driver}.{key}"] = ""
    return overrides


def git_environment(config_overrides: Mapping[str, str]) -> dict[str, str]:
    environment = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    environment.update(_ENVIRONMENT)
    environment["GIT_CONFIG_COUNT"] = str(len(config_overrides))
    for index, (name, value) in enumerate(config_overrides.items()):
        environment[f"GIT_CONFIG_KEY_{index}"] = name
        environment[f"GIT_CONFIG_VALUE_{index}"] = value
    return environment
