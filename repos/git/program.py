"""The one place where the Git program runs."""

import os
import shutil
from collections.abc import Mapping, Sequence
from functools import cache

from policies.refusal import Code, Refusal
from policies.rules.document import MIB
from repos.git.location import Location
from repos.system.programs import ProgramResult, run_program
from repos.system.signature import signature_of

TIMEOUT_S = 40

_SWITCHED_OFF = {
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
_INHERITED = ("PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "DEVELOPER_DIR")

MISSING_OBJECT = (
    "This partial clone lacks a blob or other object that the answer needs, and nothing is fetched. "
    "Ask the owner to fetch it, or ask for less history."
)


class Git:
    def __init__(self, location: Location) -> None:
        self.location = location
        self._config: tuple[object, dict[str, str]] = (None, {})
        self._case: tuple[object, bool] = (None, False)

    def run(self, *arguments: str, stdin: bytes = b"", limit: int = 256 * MIB) -> bytes:
        finished = self.run_unchecked(*arguments, stdin=stdin, limit=limit)
        if finished.code != 0:
            # Git's own words can hold hidden names and paths of this machine.
            if self.is_partial_clone():
                raise Refusal(Code.UNAVAILABLE, MISSING_OBJECT)
            raise Refusal(Code.UNAVAILABLE, f"git {arguments[0]} failed here. Ask the owner to check the repository.")
        return finished.output

    def run_unchecked(self, *arguments: str, stdin: bytes = b"", limit: int = 256 * MIB) -> ProgramResult:
        filters = {key.rpartition(".")[0] for key in self.config() if key.startswith("filter.")}
        blanks = {f"{name}.{key}": "" for name in filters for key in ("clean", "smudge", "process", "required")}
        return self._start(arguments, {**_SWITCHED_OFF, **blanks}, stdin, limit)

    def config(self) -> Mapping[str, str]:
        """Every setting in force here, the last value of each."""
        key, known = signature_of(self._config_files()), self._config
        if key is not None and key == known[0]:
            return known[1]
        finished = self._start(("config", "--list", "-z"), {}, b"", 16 * MIB)
        if finished.code != 0:
            raise Refusal(Code.UNAVAILABLE, "Git can't read this repository's config. Ask the owner to check it.")
        entries = [os.fsdecode(entry).partition("\n") for entry in finished.output.split(b"\0") if entry]
        config = {name: value if separator else "true" for name, separator, value in entries}
        # An included file can change, or start to apply, without our files showing it.
        includes = any(name.startswith("include") for name in config)
        self._config = (None if includes else key, config)
        return config

    def is_set(self, name: str) -> bool:
        return self.config().get(name, "").lower() in ("true", "yes", "on", "1")

    def ignores_case(self) -> bool:
        """Asked on every read, so it makes do with the last answer while our own config files stand."""
        key = signature_of(self._config_files()[:2])
        if key is None or key != self._case[0]:
            self._case = (key, self.is_set("core.ignorecase"))
        return self._case[1]

    def is_shallow(self) -> bool:
        return os.path.exists(f"{self.location.common_dir}/shallow")

    def is_partial_clone(self) -> bool:
        return any(name == "extensions.partialclone" or name.endswith(".promisor") for name in self.config())

    def _config_files(self) -> list[str]:
        home = os.environ.get("HOME", "")
        return [
            f"{self.location.common_dir}/config",
            f"{self.location.git_dir}/config.worktree",
            os.environ.get("GIT_CONFIG_GLOBAL", f"{home}/.gitconfig"),
            f"{os.environ.get('XDG_CONFIG_HOME') or home + '/.config'}/git/config",
            "/etc/gitconfig",
        ]

    def _start(self, arguments: Sequence[str], settings: dict[str, str], stdin: bytes, limit: int) -> ProgramResult:
        environment = {**{name: os.environ[name] for name in _INHERITED if name in os.environ}, **_ENVIRONMENT}
        environment["GIT_CONFIG_COUNT"] = str(len(settings))
        for number, (name, value) in enumerate(settings.items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
        place = (f"--git-dir={self.location.git_dir}", f"--work-tree={self.location.root}")
        command = (git_program(), "--no-pager", "-C", self.location.root, *place, *arguments)
        return run_program(command, environment=environment, stdin=stdin, timeout_s=TIMEOUT_S, limit=limit)


@cache
def git_program() -> str:
    if (found := shutil.which("git")) is None:
        raise Refusal(Code.UNAVAILABLE, "Git is not installed. Install Git 2.31 or later.")
    return os.path.abspath(found)
