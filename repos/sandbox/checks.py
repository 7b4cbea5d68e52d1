"""A project's checks: those that its policy names, or else those that its files suggest."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from policies.base.paths import join
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from policies.rules.document import Check, Runner
from repos.checkout import Checkout
from repos.edits.steps import Step

# In a job, python3 is the project's own virtual environment's, where it has one.
_PYTEST = "python3 -m pytest -q -p no:cacheprovider"
_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")
_NPM_SCRIPTS = ("lint", "typecheck", "test")


@dataclass(frozen=True)
class Command:
    id: str
    command: str
    cwd: str = ""


def find_checks(checkout: Checkout, only: str | None = None, steps: Sequence[Step] = ()) -> list[Command]:
    """`steps` are changes that will have been applied by then."""
    policy = checkout.rules.document
    found = [_named(check, policy.runner) for check in policy.checks] or list(_detect(_Files(checkout, steps)))
    if only and not (chosen := [each for each in found if each.id == only]):
        known = ", ".join(each.id for each in found) or "none"
        raise Refusal(Code.NOT_FOUND, f"There is no check {quoted(only)}. This project has: {known}.")
    return chosen if only else found


def _named(check: Check, runner: Runner | None) -> Command:
    if check.command:
        return Command(check.id, check.command)
    path = shlex.quote(f"./{check.path}")
    if runner is None:
        by_node = (check.path or "").endswith((".js", ".mjs", ".cjs"))
        return Command(check.id, f"node --test {path}" if by_node else f"{_PYTEST} {path}")
    imports = f'PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}"{shlex.quote(runner.dependencies)} ' * bool(
        runner.dependencies
    )
    return Command(check.id, f"{imports}{_PYTEST.replace('python3', shlex.quote(runner.executable))} {path}")


class _Files:
    def __init__(self, checkout: Checkout, steps: Sequence[Step]) -> None:
        self._checkout, self._changed = checkout, {step.path: step.after for step in steps}
        self.folder = checkout.scope

    def any_named(self, pattern: re.Pattern[str]) -> bool:
        created = (path for path, content in self._changed.items() if content)
        return any(pattern.search(path) for paths in (created, self._checkout.paths()) for path in paths)

    def text(self, name: str) -> str | None:
        path = join(self.folder, name)
        if path in self._changed:
            return content.data.decode(errors="replace") if (content := self._changed[path]) else None
        try:
            return self._checkout.read(path).text
        except Refusal:
            return None


def _detect(files: _Files) -> Iterator[Command]:
    found: dict[str, str] = {}
    if files.text("ruff.toml") is not None or "[tool.ruff" in (files.text("pyproject.toml") or ""):
        found["ruff"] = "ruff check --no-cache --no-fix ."
    if files.any_named(_PYTHON_TEST):
        found["pytest"] = _PYTEST
    found |= {f"npm-{script}": f"npm run --silent {script}" for script in _npm_scripts(files.text("package.json"))}
    if files.text("Cargo.toml") is not None:
        found["cargo"] = "cargo test --quiet"
    if files.text("go.mod") is not None:
        found["go"] = "go test ./..."
    # A Makefile usually calls one of the above, so it counts only where no tests were found.
    if not set(found) - {"ruff", "npm-lint", "npm-typecheck"}:
        targets = re.findall(r"^(test|check)\s*:(?!=)", files.text("Makefile") or "", re.MULTILINE)
        found |= {"make": f"make {max(targets)}"} if targets else {}
    return (Command(name, command, files.folder) for name, command in found.items())


def _npm_scripts(package: str | None) -> list[str]:
    try:
        scripts = json.loads(package or "{}").get("scripts", {})
        return [name for name in _NPM_SCRIPTS if "no test specified" not in scripts.get(name, "no test specified")]
    except (ValueError, AttributeError, TypeError, RecursionError):
        return []
