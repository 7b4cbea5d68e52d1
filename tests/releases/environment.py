"""Promises about the REPOMCP_* variables: their names, defaults, ranges and accepted values."""

import os
import re
import runpy
from bisect import bisect_left
from importlib.util import find_spec
from unittest import mock

from policies.refusal import Refusal
from tests.reference import DOCS

_EXAMPLE_VALUES = {
    "REPOMCP_WATCH": ("on", "off"),
    "REPOMCP_FORGE_HOSTS": ("git.example.com=gitlab,code.example.com=github",),
}
# The search for a number's maximum stops here.
_SEARCH_LIMIT = 10**9


def documented_settings():
    """Returns each variable in the manual with the text of its default. test_docs checks both against the code."""
    rows = re.findall(r"^\| `(REPOMCP_\w+)` \|([^|]*)\|", (DOCS / "commands.md").read_text(), re.MULTILINE)
    return {name: default.strip() for name, default in rows}


def setting_promises():
    for name, documented_default in documented_settings().items():
        key = f"setting {name}"
        yield key, "offered"
        if documented_default.isdigit():
            yield from _number_promises(key, name)
        elif documented_default:
            # The state folder has a default for each platform.
            yield f"{key} default", re.findall(r"`([^`]+)`", documented_default)
        for value in _EXAMPLE_VALUES.get(name, ()):
            if _is_accepted(name, value):
                yield f"{key} ={value}", "offered"


def load_settings(**environment):
    """Runs the settings module afresh with these variables, and returns its names. An empty value means unset."""
    with mock.patch.dict(os.environ, environment):
        return runpy.run_path(find_spec("repomcp_site.settings").origin)


def default_number(name):
    """Returns the value that a numeric setting has when its variable is unset."""
    return load_settings(**{name: ""})[name.removeprefix("REPOMCP_")]


def _number_promises(key, name):
    """Finds the range by binary search on either side of the default, trying each value on the real settings."""
    default = default_number(name)
    numbers = range(_SEARCH_LIMIT)
    first_accepted = bisect_left(numbers, True, hi=default, key=lambda number: _is_accepted(name, number))
    first_too_large = bisect_left(numbers, True, lo=default, key=lambda number: not _is_accepted(name, number))
    yield f"{key} default", default
    yield f"{key} minimum", first_accepted
    yield f"{key} maximum", first_too_large - 1


def _is_accepted(name, value):
    try:
        load_settings(**{name: str(value)})
    except Refusal:
        return False
    return True
