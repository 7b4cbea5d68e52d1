"""Checks a folder that the owner named."""

import os

from policies.base.paths import is_safe_name
from policies.base.text import quoted
from policies.refusal import Code, Refusal


def real_folder(path: str) -> str:
    real = os.path.realpath(os.path.expanduser(path)) if path and is_safe_name(path) else ""
    if not os.path.isdir(real):
        raise Refusal(Code.NOT_FOUND, f"{quoted(path)} is not a folder. Give one that exists.")
    return real
