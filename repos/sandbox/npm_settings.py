"""Gives a job the install settings of the project's .npmrc, which is itself denied because it can hold tokens.

A lock file records some of these settings, so without them `npm ci` and `pnpm install` refuse or rewrite it.
"""

from repos.checkout import Checkout
from repos.system.handles import read_file

_FILE = ".npmrc"
_MAX_BYTES = 64 * 1024
_SETTING_NAMES = """
    auto-install-peers dedupe-direct-deps dedupe-injected-deps dedupe-peer-dependents enable-pre-post-scripts
    engine-strict exclude-links-from-lockfile hoist hoist-workspace-packages ignore-scripts ignore-workspace-root-check
    inject-workspace-packages install-links install-strategy legacy-peer-deps link-workspace-packages
    manage-package-manager-versions node-linker package-lock package-manager-strict prefer-workspace-packages
    resolution-mode resolve-peers-from-workspace-root save-exact save-workspace-protocol shamefully-hoist
    shared-workspace-lockfile shell-emulator strict-peer-dependencies strict-peer-deps
"""
_SETTINGS = frozenset(_SETTING_NAMES.split())
# Both the names and the values come from fixed lists, so no text of the file can reach a job.
_VALUE_NAMES = "true false deep rolling hoisted isolated pnp nested shallow linked highest time-based lowest-direct"
_VALUES = frozenset(_VALUE_NAMES.split())


def npm_variables(checkout: Checkout) -> dict[str, str]:
    """Returns the variables that stand for those settings, unless the file is untracked, excluded or out of scope."""
    source = checkout.source
    if checkout.scope or source.rules.is_excluded(_FILE):
        return {}
    try:
        data, _ = read_file(source.root, _FILE, _MAX_BYTES)
    except OSError:
        return {}
    if _FILE not in source.tree.tracked():
        return {}
    variables = {}
    for line in data.decode("utf-8-sig", "replace").splitlines():
        name, _, value = (part.strip(" \t\"'") for part in line.split("#")[0].split(";")[0].partition("="))
        if name in _SETTINGS and value in _VALUES:
            variables[f"npm_config_{name.replace('-', '_')}"] = value
    return variables
