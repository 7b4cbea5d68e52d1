"""Checks a folder that the owner named."""

import os

from policies.base.paths import is_safe_name
from policies.base.text import quoted
from policies.refusal import Code, Refusal


def resolve_folder(path: str) -> str:
    """Returns the folder's absolute path, with ~ expanded and links resolved. Raises a Refusal if there is none."""
    if path and is_safe_name(path):
        real_path = os.path.realpath(os.path.expanduser(path))
        if os.path.isdir(real_path):
            return real_path
    raise Refusal(Code.NOT_FOUND, f"{quoted(path)} is not a folder. Give one that exists.")
