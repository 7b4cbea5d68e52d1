"""A project's checks: those that its policy names, or else those that the files of its packages suggest."""

from repos.sandbox.checks.command import Command
from repos.sandbox.checks.install_commands import missing_installs
from repos.sandbox.checks.script import CheckScripts
from repos.sandbox.checks.selection import Selection, find_checks

__all__ = ["CheckScripts", "Command", "Selection", "find_checks", "missing_installs"]
