"""A project's checks: those that its policy names, or else those that its files suggest."""

import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from policies.base.paths import join
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from policies.rules.document import Check, Runner
from repos.checkout import Checkout
from repos.edits.steps import Step

_PYTEST_ARGUMENTS = "-m pytest -q -p no:cacheprovider"
# In a job, python3 comes from the project's virtual environment, if it has one.
_PYTEST = f"python3 {_PYTEST_ARGUMENTS}"
_PYTHON_TEST_FILE = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")
_NPM_SCRIPTS = ("lint", "typecheck", "test")
# Part of the test script that `npm init` writes.
_NPM_PLACEHOLDER = "no test specified"
_STATIC_CHECKS = {"ruff", "npm-lint", "npm-typecheck"}


@dataclass(frozen=True)
class Command:
    """A shell command for a job to run. `cwd` is relative to the checkout's root."""

    id: str
    command: str
    cwd: str = ""


def find_checks(checkout: Checkout, only: str | None = None, steps: Sequence[Step] = ()) -> list[Command]:
    """Returns the project's checks, or just the one whose id is `only`. Raises Refusal if none has that id.

    `steps` are changes that will be applied before the checks run. Detection takes them into account.
    """
    policy = checkout.rules.document
    if policy.checks:
        checks = [Command(check.id, _shell_command(check, policy.runner)) for check in policy.checks]
    else:
        detected = _detect_checks(_ProjectFiles(checkout, steps))
        checks = [Command(check_id, command, checkout.scope) for check_id, command in detected.items()]
    if not only:
        return checks
    if selected := [check for check in checks if check.id == only]:
        return selected
    available = ", ".join(check.id for check in checks) or "none"
    raise Refusal(Code.NOT_FOUND, f"There is no check {quoted(only)}. This project has: {available}.")


def _shell_command(check: Check, runner: Runner | None) -> str:
    """Returns the command for a policy's check, which gives either a command or the path of a test."""
    if check.command:
        return check.command
    path = shlex.quote(f"./{check.path}")
    if runner is None:
        is_javascript = (check.path or "").endswith((".js", ".mjs", ".cjs"))
        return f"node --test {path}" if is_javascript else f"{_PYTEST} {path}"
    command = f"{shlex.quote(runner.executable)} {_PYTEST_ARGUMENTS} {path}"
    if runner.dependencies:
        # Append to PYTHONPATH, with a colon only if it is already set.
        return f'PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}"{shlex.quote(runner.dependencies)} {command}'
    return command


class _ProjectFiles:
    """A checkout's readable files, as they will be after some steps are applied."""

    def __init__(self, checkout: Checkout, steps: Sequence[Step]) -> None:
        self._checkout = checkout
        self._changed = {step.path: step.after for step in steps}

    def any_path_matches(self, pattern: re.Pattern[str]) -> bool:
        written = [path for path, content in self._changed.items() if content]
        return any(map(pattern.search, written)) or any(map(pattern.search, self._checkout.paths()))

    def exists(self, name: str) -> bool:
        return self._read(name) is not None

    def text(self, name: str) -> str:
        """Returns the text of a file at the top of the scope, or "" if there is none."""
        return self._read(name) or ""

    def _read(self, name: str) -> str | None:
        path = join(self._checkout.scope, name)
        if path in self._changed:
            content = self._changed[path]
            return content.data.decode(errors="replace") if content else None
        try:
            return self._checkout.read(path).text
        except Refusal:
            return None


def _detect_checks(files: _ProjectFiles) -> dict[str, str]:
    """Returns the shell commands that the project's files suggest, by check id."""
    commands = {}
    if files.exists("ruff.toml") or "[tool.ruff" in files.text("pyproject.toml"):
        commands["ruff"] = "ruff check --no-cache --no-fix ."
    if files.any_path_matches(_PYTHON_TEST_FILE):
        commands["pytest"] = _PYTEST
    for script in _npm_scripts(files.text("package.json")):
        commands[f"npm-{script}"] = f"npm run --silent {script}"
    if files.exists("Cargo.toml"):
        commands["cargo"] = "cargo test --quiet"
    if files.exists("go.mod"):
        commands["go"] = "go test ./..."
    # A Makefile usually calls one of the above, so use it only if no tests were found.
    if commands.keys() <= _STATIC_CHECKS:
        target = _make_target(files.text("Makefile"))
        if target:
            commands["make"] = f"make {target}"
    return commands


def _npm_scripts(package_json: str) -> list[str]:
    try:
        scripts = json.loads(package_json).get("scripts", {})
        return [name for name in _NPM_SCRIPTS if _NPM_PLACEHOLDER not in scripts.get(name, _NPM_PLACEHOLDER)]
    except (ValueError, AttributeError, TypeError, RecursionError):
        return []


def _make_target(makefile: str) -> str | None:
    for target in ("test", "check"):
        # "test := ..." sets a variable, and is not a target.
        if re.search(rf"^{target}\s*:(?!=)", makefile, re.MULTILINE):
            return target
    return None
