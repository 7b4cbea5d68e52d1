"""Decides which of the checkout's files a draft holds, and reads and copies them without following links."""

import os
import re
import shutil
import stat
from contextlib import suppress

from policies.base.paths import parents
from repos.checkout import Checkout
from repos.drafts.store import EXECUTABLE_MODE, FILE_MODE, LINK_MODE
from repos.edits.recovery import open_parent
from repos.system.handles import open_file, read_file_at
from repos.system.listing import MAX_READ_BYTES

_GIT_RULE_FILES = (".gitignore", ".gitattributes")
# Builds, tests and linters fail or behave differently without these, and they are no place for secrets.
_TOOL_CONFIG = re.compile(
    r"""\.(
        (eslint|prettier|babel|mocha|swc|nyc|c8|tap|stylelint|browserslist|postcss|oxlint|nvm|coverage|pylint)rc
            (\.(js|cjs|mjs|json|jsonc|yml|yaml|toml))?
      | (eslint|prettier|stylelint|npm)ignore
      | (node|python|ruby|go|java)-version | tool-versions | editorconfig | flake8 | rspec | clang-(format|tidy)
      | (ruff|rustfmt|clippy|isort|mypy|golangci|rubocop|markdownlint)\.(toml|cfg|ini|yml|yaml|json)
    )""",
    re.VERBOSE,
)


def belongs_in_draft(source: Checkout, path: str) -> bool:
    """Returns whether a draft holds this file, given that Git does not ignore it.

    It holds what the policy lets the model read. For its jobs it also holds Git's rule files and the tracked
    configuration of common tools, unless the policy denies them.
    """
    rules = source.rules
    if rules.can_read(path):
        return True
    folder, _, name = path.rpartition("/")
    if name in _GIT_RULE_FILES:
        return rules.denial(path) is None and source.is_folder(folder)
    if not _TOOL_CONFIG.fullmatch(name) or rules.denial(path) is not None:
        return False
    # It must be hidden only by its dot.
    return rules.can_read(path.removesuffix(name) + name[1:]) and path in source.tree.tracked()


def read_entry(root: str, path: str, *, hard_links: bool = False) -> tuple[str, bytes]:
    """Returns the Git mode and the data of a file or a link. Raises OSError for anything else."""
    with open_parent(root, path) as (folder, name):
        if stat.S_ISLNK(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            return LINK_MODE, os.fsencode(os.readlink(name, dir_fd=folder))
        data, status = read_file_at(folder, name, MAX_READ_BYTES, hard_links=hard_links)
    return (EXECUTABLE_MODE if status.st_mode & stat.S_IXUSR else FILE_MODE), data


def copy_entry(source_root: str, target_root: str, path: str) -> None:
    """Copies a file of any size, or a link, unless the target exists. Raises OSError."""
    make_parents(target_root, path)
    with open_parent(source_root, path) as (source, name), open_parent(target_root, path) as (target, _):
        if stat.S_ISLNK(os.stat(name, dir_fd=source, follow_symlinks=False).st_mode):
            os.symlink(os.readlink(name, dir_fd=source), name, dir_fd=target)
            return
        with open_file(source, name) as (handle, status):
            copy = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode & 0o777, dir_fd=target)
            with open(handle, "rb", closefd=False) as reader, open(copy, "wb") as writer:
                shutil.copyfileobj(reader, writer)


def make_parents(root: str, path: str) -> None:
    """Creates the folders above a path. Raises OSError if a link or a file is in the way."""
    for parent in parents(path):
        with open_parent(root, parent) as (folder, name), suppress(FileExistsError):
            os.mkdir(name, dir_fd=folder)
