"""Asks ripgrep which files may match. Its answer only rules files out: the rest are read again through the checkout."""

import os
import re
import shutil

from policies.refusal import Refusal
from policies.rules.document import MIB
from repos.system.listing import MAX_READ_BYTES, Listing
from repos.system.programs import run_program

_TIMEOUT_S = 20
_MAX_OUTPUT_BYTES = 256 * MIB
# These mean a match, no match, and a file that could not be read.
_EXPECTED_EXIT_CODES = (0, 1, 2)


def files_that_may_match(root: str, folder: str, listing: Listing, expression: str) -> set[str] | None:
    """Returns the paths beneath `folder` whose bytes match, or None if ripgrep is not installed or fails."""
    program = shutil.which("rg")
    if program is None:
        return None
    options = ["--no-config", "--no-ignore", "--hidden", "--no-messages", "--files-with-matches", "--null"]
    options += ["--ignore-file", "/dev/stdin", "--max-filesize", str(MAX_READ_BYTES), "--regexp", f"(?-u){expression}"]
    ignore_file = "".join(map(_ignore_rule, listing.unlisted_folders))
    try:
        command = [os.path.abspath(program), *options, "--", f"./{folder}"]
        result = run_program(
            command, cwd=root, stdin=ignore_file.encode(), timeout_s=_TIMEOUT_S, limit=_MAX_OUTPUT_BYTES
        )
    except (Refusal, OSError):
        return None
    if result.errors or result.code not in _EXPECTED_EXIT_CODES:
        return None
    return {path.removeprefix("./") for path in os.fsdecode(result.output).split("\0")[:-1]}


def _ignore_rule(folder: str) -> str:
    """Returns the line, in gitignore syntax, that excludes exactly this folder."""
    escaped = re.sub(r"([^\w/])", r"\\\1", folder)
    return f"/{escaped}/\n"
