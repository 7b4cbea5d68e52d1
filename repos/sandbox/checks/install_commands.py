"""Finds the commands that would install a project's dependencies, where nobody has installed them yet."""

from policies.base.paths import join
from repos.checkout import Checkout
from repos.checkout.installed import find_installed
from repos.sandbox.checks import node
from repos.sandbox.checks.packages import Package
from repos.sandbox.checks.project_files import ProjectFiles

_ENVIRONMENTS = (".venv", "venv", "env")
_REQUIREMENT_FILES = ("requirements.txt", "requirements-dev.txt", "requirements-test.txt")


def missing_installs(checkout: Checkout) -> list[str]:
    """Returns the commands for the top folder of the checkout's scope, if it has no dependency folder."""
    return [command for command in (_python_install(checkout), _node_install(checkout)) if command]


def _python_install(checkout: Checkout) -> str:
    if any(_is_installed(checkout, name) for name in _ENVIRONMENTS):
        return ""
    if _has_file(checkout, "uv.lock"):
        return "uv sync"
    arguments = [f"-r {name}" for name in _REQUIREMENT_FILES if _has_file(checkout, name)]
    if _has_file(checkout, "setup.py") or _describes_package(checkout):
        arguments.append("-e .")
    return f"pip install {' '.join(arguments)}" if arguments else ""


def _describes_package(checkout: Checkout) -> bool:
    """A pyproject.toml may hold nothing but the settings of tools."""
    if not _has_file(checkout, "pyproject.toml"):
        return False
    return not {"project", "build-system"}.isdisjoint(ProjectFiles(checkout, {}).toml("", "pyproject.toml"))


def _node_install(checkout: Checkout) -> str:
    if not _has_file(checkout, node.MANIFEST) or _is_installed(checkout, "node_modules"):
        return ""
    files = ProjectFiles(checkout, {})
    packages = node.find_packages(files)
    if not any(package.requires for package in packages if not package.top):
        return ""
    return f"{node.manager_of(files, Package('node', '', ''))} install"


def _has_file(checkout: Checkout, name: str) -> bool:
    path = join(checkout.scope, name)
    return path in checkout.listing.versions and checkout.policy_allows(path)


def _is_installed(checkout: Checkout, name: str) -> bool:
    """A package in a monorepo may use the dependency folder at the checkout's top."""
    return any(find_installed(checkout, path) for path in {name, join(checkout.scope, name)})
