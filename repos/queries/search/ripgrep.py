"""Asks ripgrep which files may match. It only narrows: what it names is read again through the checkout."""

import os
import re
import shutil

from policies.refusal import Refusal
from policies.rules.document import MIB
from repos.system.listing import MAX_READ_BYTES, Listing
from repos.system.programs import run_program

_TIMEOUT_S = 20


def files_that_may_match(root: str, folder: str, listing: Listing, expression: str) -> set[str] | None:
    """None where ripgrep is absent or could not say."""
    if (program := shutil.which("rg")) is None:
        return None
    ignore_file = "".join("/" + re.sub(r"([^\w/])", r"\\\1", path) + "/\n" for path in listing.unlisted_folders)
    options = ["--no-config", "--no-ignore", "--hidden", "--no-messages", "--files-with-matches", "--null"]
    options += ["--ignore-file", "/dev/stdin", "--max-filesize", str(MAX_READ_BYTES), "--regexp", f"(?-u){expression}"]
    try:
        command = [os.path.abspath(program), *options, "--", f"./{folder}"]
        finished = run_program(command, cwd=root, stdin=ignore_file.encode(), timeout_s=_TIMEOUT_S, limit=256 * MIB)
    except (Refusal, OSError):
        return None
    if finished.errors or finished.code not in (0, 1, 2):
        return None
    return {path.removeprefix("./") for path in os.fsdecode(finished.output).split("\0")[:-1]}
