"""Runs the Git commands that write. Only drafts use this; everything else reads through `Git`.

No hook runs here either: a hook could run a model's code outside the sandbox.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from policies.base.text import one_line
from policies.refusal import Code, Refusal
from policies.rules.document import MIB
from repos.git.program import SAFE_CONFIG, Git, filter_overrides, git_environment, git_program
from repos.system.programs import ProgramResult, run_program

_TIMEOUT_S = 600
_MAX_OUTPUT_BYTES = 1024 * MIB
_WITHOUT_OWNERS_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class GitFailed(Refusal):
    """A Git command failed. `detail` is Git's own message, which only the owner may see."""

    def __init__(self, command: str, result: ProgramResult) -> None:
        self.detail = one_line(" ".join(result.errors.decode(errors="replace").split()), 400)
        if "No space left on device" in self.detail:
            super().__init__(Code.UNAVAILABLE, "The disk is full. Tell the owner, then try again.")
        else:
            super().__init__(Code.UNAVAILABLE, f"git {command} failed here. Ask the owner to check the repository.")


@dataclass(frozen=True)
class GitWriter:
    git_dir: str
    work_tree: str
    config: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def private(cls, git_dir: str, work_tree: str = "") -> Self:
        """Returns a writer for one of repomcp's own repositories. It ignores the global and system Git config."""
        return cls(git_dir, work_tree or git_dir, environment=_WITHOUT_OWNERS_CONFIG)

    @classmethod
    def for_checkout(cls, git: Git) -> Self:
        """Returns a writer for the owner's repository, with its filters turned off."""
        return cls(git.location.git_dir, git.location.root, filter_overrides(git.config()))

    def with_environment(self, **variables: str) -> Self:
        return replace(self, environment={**self.environment, **variables})

    def with_config(self, values: Mapping[str, str]) -> Self:
        return replace(self, config={**self.config, **values})

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        """Runs a command and returns its output. Raises GitFailed."""
        result = self.run_unchecked(*arguments, stdin=stdin)
        if result.code != 0:
            raise GitFailed(arguments[0], result)
        return result.output

    def text(self, *arguments: str, stdin: bytes = b"") -> str:
        """Runs a command that prints one line, such as an object id, and returns that line."""
        return os.fsdecode(self.run(*arguments, stdin=stdin)).strip()

    def run_unchecked(self, *arguments: str, stdin: bytes = b"") -> ProgramResult:
        place = ("-C", self.work_tree, f"--git-dir={self.git_dir}", f"--work-tree={self.work_tree}")
        return run_program(
            (git_program(), "--no-pager", *place, *arguments),
            environment={**git_environment({**SAFE_CONFIG, **self.config}), **self.environment},
            stdin=stdin,
            timeout_s=_TIMEOUT_S,
            limit=_MAX_OUTPUT_BYTES,
        )


def join_records(records: list[str]) -> bytes:
    """Joins records into the input of a Git command run with -z, by ending each with a NUL."""
    return os.fsencode("".join(f"{record}\0" for record in records))
