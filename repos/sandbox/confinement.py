"""What a job may see and do, said once for every kind of sandbox."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from django.conf import settings

from policies.base.paths import is_within, parents
from policies.rules.masking import mask
from repos.checkout import Checkout
from repos.sandbox import toolchains
from repos.sandbox.survey import Survey, is_virtual_environment, survey

_PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_QUIET = {
    "CI": "1",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
}


@dataclass(frozen=True)
class Scratch:
    """Folders of ours that stand in for the home and temporary folders."""

    home: Path
    temporary: Path
    # For files that a sandbox shows in place of others.
    own: Path


@dataclass
class Confinement:
    """Paths are absolute, as they are in the real checkout. With a `copy`, that stands in for the checkout."""

    root: str
    scratch: Scratch
    network: bool
    copy: str = ""
    writable: list[str] = field(default_factory=list)
    read_only: list[str] = field(default_factory=list)
    toolchains: list[str] = field(default_factory=list)
    hidden_files: list[str] = field(default_factory=list)
    hidden_folders: list[str] = field(default_factory=list)
    caches: list[str] = field(default_factory=list)
    # Folders that keep their place, because moving one would take a guarded path to where no rule guards it.
    pinned: list[str] = field(default_factory=list)
    replaced: dict[str, str] = field(default_factory=dict)
    dependencies: list[str] = field(default_factory=list)
    programs: list[str] = field(default_factory=list)

    def environment(self, home: str, temporary: str) -> dict[str, str]:
        variables = {"PATH": ":".join([*self.programs, *toolchains.search_path()]), "HOME": home, "TMPDIR": temporary}
        variables |= {"LANG": os.environ.get("LANG") or "C.UTF-8", "COVERAGE_FILE": f"{temporary}/coverage"}
        proxies = {name: os.environ[name] for name in _PROXIES if self.network and name in os.environ}
        return {**variables, **_QUIET, **toolchains.toolchain_variables(), **proxies}


@dataclass(frozen=True)
class Launch:
    command: list[str]
    environment: dict[str, str]
    cwd: str


def confine(checkout: Checkout, scratch: Scratch, *, network: bool, copy: str = "") -> Confinement:
    root, found = checkout.root, survey(checkout)
    plan = Confinement(root, scratch, network, copy)
    top = [path for path in found.dependencies if is_within(checkout.scope, path.rpartition("/")[0])]
    dependencies = sorted({*top, *(path for path in found.dependencies if is_within(path, checkout.scope))})
    plan.dependencies = [f"{root}/{path}" for path in dependencies]
    environments = [f"{root}/{path}" for path in top if is_virtual_environment(root, path)]
    plan.programs = [f"{each}/bin" for each in sorted(environments, key=lambda each: not each.endswith("/.venv"))[:1]]
    plan.programs += [f"{root}/{path}/.bin" for path in top if path.endswith("node_modules")]
    folders = [*toolchains.toolchain_folders(environments), *_runner_folders(checkout)]
    plan.toolchains = [folder for folder in folders if not is_within(os.path.realpath(folder), root)]
    (plan.writable if network and not copy else plan.read_only).extend(plan.dependencies)
    _hide(plan, found, [*dependencies, *([] if copy else [checkout.scope])])
    if not copy:
        _open_checkout(plan, checkout, found)
    return plan


def state_folder() -> str:
    return str(settings.STATE_DIR)


def _hide(plan: Confinement, found: Survey, shown: list[str]) -> None:
    def seen(path: str) -> bool:
        return any(is_within(path, folder) for folder in shown)

    files, folders = list(filter(seen, found.hidden_files)), list(filter(seen, found.hidden_folders))
    plan.hidden_files += [f"{plan.root}/{path}" for path in files]
    plan.hidden_folders += [f"{plan.root}/{path}" for path in folders]
    fixed = [*found.read_only, *found.dependencies]
    above = {folder for path in (*files, *folders, *fixed) for folder in parents(path) if seen(folder)}
    # In a copy, only dependency folders are the real ones.
    above = set() if plan.copy else above
    plan.pinned = [f"{plan.root}/{each}" for each in sorted(above) if not any(is_within(each, one) for one in fixed)]


def _open_checkout(plan: Confinement, checkout: Checkout, found: Survey) -> None:
    root, scope, location = plan.root, checkout.scope, checkout.tree.location
    in_dot_folder = any(is_within(scope, path) for path in found.read_only)
    (plan.read_only if in_dot_folder else plan.writable).append(f"{root}/{scope}".rstrip("/"))
    plan.read_only += [f"{root}/{path}" for path in found.read_only if is_within(path, scope)]
    plan.caches = [f"{root}/{path}" for path in found.caches if is_within(path, scope)]
    if not scope:
        plan.read_only.append(location.common_dir)
        # A remote's URL may hold a password.
        config = Path(location.common_dir, "config").read_text(errors="replace")
        if (masked := mask(config)) != config:
            (plan.scratch.own / "git-config").write_text(masked)
            plan.replaced[f"{location.common_dir}/config"] = str(plan.scratch.own / "git-config")


def _runner_folders(checkout: Checkout) -> list[str]:
    if (runner := checkout.rules.document.runner) is None:
        return []
    named = [toolchains.prefix_of(os.path.dirname(runner.executable)), runner.dependencies]
    named = [folder for folder in named if folder.startswith("/") and toolchains.is_safe_to_show(folder)]
    return [*named, *toolchains.toolchain_folders(named)]
