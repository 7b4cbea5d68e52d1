"""Pushes one branch to a remote, as the owner. This is the only place where Git may use the network."""

import os
import re
from dataclasses import dataclass

from policies.base.text import one_line, quoted
from policies.refusal import Code, Refusal
from policies.rules.document import MIB
from policies.rules.masking import mask
from repos.git.program import Git, git_program
from repos.git.remotes import Identity, parse_remote, remotes_in
from repos.system.programs import run_program

_TIMEOUT_S = 300
_MAX_OUTPUT_BYTES = 64 * MIB
# Git runs in a session of its own, so it has no terminal to ask on. These keep it from opening a window instead.
_NO_PROMPTS = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
# Other GIT_ variables could point Git at another repository.
_TRANSPORT_PREFIXES = ("GIT_SSH", "GIT_SSL_", "GIT_PROXY_", "GIT_HTTP_", "GIT_CONFIG_", "GIT_ALLOW_PROTOCOL")
_PUSH_OPTIONS = ("--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")


@dataclass(frozen=True)
class Remote:
    """A remote of the owner's repository. The owner's credentials, SSH agent and URL rewrites apply to it."""

    git: Git
    # Git's config can also give a URL in place of a name.
    name: str

    def __str__(self) -> str:
        return one_line(_URL_CREDENTIALS.sub("", self.name))

    @property
    def push_url(self) -> str:
        result = self.git.run_unchecked("remote", "get-url", "--push", "--", self.name)
        return os.fsdecode(result.output).strip() or self.name

    @property
    def project(self) -> Identity | None:
        """The project that a push goes to. A URL that a rewrite has turned into a path counts as it was written."""
        config = self.git.config()
        written = config.get(f"remote.{self.name}.pushurl") or config.get(f"remote.{self.name}.url", "")
        return parse_remote(self.push_url) or parse_remote(written)

    def branches(self, url: str = "") -> dict[str, str]:
        """Asks the remote for the commit of each of its branches. `url` replaces its fetch URL."""
        output = self._run("ls-remote", "--heads", "--", url or self.name)
        return {name: commit for commit, name in re.findall(r"^(\w+)\trefs/heads/(.+)$", output, re.MULTILINE)}

    def push(self, commit: str, branch: str) -> None:
        """Creates or fast-forwards one branch. A refspec that names both sides overrides those in the config."""
        self._run("push", *_PUSH_OPTIONS, "--", self.name, f"{commit}:refs/heads/{branch}")

    def _run(self, *arguments: str) -> str:
        location = self.git.location
        settings = {"core.hooksPath": os.devnull, "core.fsmonitor": "", "push.pushOption": ""}
        command = [git_program(), "-C", location.root, f"--git-dir={location.git_dir}"]
        for key, value in settings.items():
            command += ["-c", f"{key}={value}"]
        # Unlike -c, this allows an equals sign in the remote's name.
        command.append(f"--config-env=remote.{self.name}.mirror=REPOMCP_FALSE")
        try:
            result = run_program(
                [*command, *arguments], environment=_environment(), timeout_s=_TIMEOUT_S, limit=_MAX_OUTPUT_BYTES
            )
        except Refusal as refusal:
            problem = f"no answer within {_TIMEOUT_S} s" if refusal.code == Code.TIMEOUT else "too much output"
            raise Refusal(refusal.code, f"git {arguments[0]} got {problem} from {self}.") from None
        if result.code != 0:
            problem = f"git {arguments[0]} failed for {self} ({_reason(result.output, result.errors)})."
            raise Refusal(Code.UNAVAILABLE, f"{problem} Check that git push works here without a prompt.")
        return os.fsdecode(result.output)


def push_remote(git: Git, branch: str) -> Remote:
    """Returns the remote that `git push` would choose on this branch."""
    config = git.config()
    keys = (f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote")
    name = next((config[key] for key in keys if config.get(key)), "")
    names = os.fsdecode(git.run("remote")).splitlines()
    if not name and (len(names) == 1 or "origin" in names):
        name = "origin" if "origin" in names else names[0]
    if not names and not name:
        raise Refusal(Code.CONFLICT, "This repository has no remote. Add one with git remote add.")
    if name in ("", "."):
        problem = f"Git's config does not say which remote {quoted(branch)} is pushed to."
        raise Refusal(Code.CONFLICT, f"{problem} Choose one with git config remote.pushDefault.")
    return Remote(git, name)


def request_target(source: Remote, project: Identity) -> tuple[Remote, Identity]:
    """Returns the remote and project that a request goes to. For a fork, that is upstream, or else origin."""
    config = source.git.config()
    projects = remotes_in(config)
    for name in ("upstream", "origin"):
        other = projects.get(name) or parse_remote(config.get(f"remote.{name}.url", ""))
        if other and other.host == project.host:
            return (source, project) if other == project else (Remote(source.git, name), other)
    return source, project


def _environment() -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_TRANSPORT_PREFIXES) or not name.startswith("GIT_")
    }
    return {**inherited, **_NO_PROMPTS, "REPOMCP_FALSE": "false"}


def _reason(output: bytes, errors: bytes) -> str:
    """Returns Git's own explanation on one line, without its hints and without credentials."""
    rejections = [line.rpartition(b"\t")[2] for line in output.splitlines() if line.startswith(b"!")]
    lines = [line for line in errors.splitlines() if not line.startswith(b"hint:")]
    text = " ".join(b" ".join([*rejections, *lines]).decode(errors="replace").split())
    return one_line(mask(_URL_CREDENTIALS.sub("", text)), 500)
