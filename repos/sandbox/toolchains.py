"""The owner's compilers, interpreters and package caches: what a job may read outside the system's folders."""

import glob
import os
from collections.abc import Iterable, Iterator

from policies.base.paths import is_within
from repos.git.location import read_small_file

# Never a whole configuration folder: those hold registry tokens.
_IN_HOME = """
    .pyenv .rbenv .nvm .rustup .volta .asdf .sdkman/candidates .cargo/bin .cargo/registry .cargo/git .bun/bin .deno/bin
    .local/share/uv/python .local/share/uv/tools .local/share/pipx/venvs .local/pipx/venvs .local/share/mise/installs
    .local/share/fnm .local/lib go/pkg/mod .m2/repository
"""
_POINTERS = {"PYENV_ROOT": ".pyenv", "RBENV_ROOT": ".rbenv", "RUSTUP_HOME": ".rustup", "VOLTA_HOME": ".volta"}
_POINTERS |= {"ASDF_DATA_DIR": ".asdf"}
_SIGNS_OF_A_PREFIX = ("pyvenv.cfg", "conda-meta", "lib/node_modules", "lib/python3*/os.py", "pkg/tool", "lib/jvm.cfg")


def owner_home() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def search_path() -> list[str]:
    return [entry for entry in os.environ.get("PATH", os.defpath).split(":") if entry.startswith("/")]


def toolchain_folders(environments: Iterable[str]) -> list[str]:
    """`environments` are virtual environments, whose base interpreters are needed too."""
    home = owner_home()
    folders = [*(f"{home}/{name}" for name in _IN_HOME.split()), *map(prefix_of, search_path())]
    folders += [place for name in _POINTERS if (place := os.environ.get(name, "")).startswith("/")]
    folders += [base for environment in (*environments, *folders) for base in _base_interpreter(environment)]
    return [folder for folder in dict.fromkeys(folders) if is_safe_to_show(folder)]


def toolchain_variables() -> dict[str, str]:
    """With a private home, these tools must be told where they are."""
    places = {name: os.environ.get(name) or f"{owner_home()}/{folder}" for name, folder in _POINTERS.items()}
    kept = {name: os.environ[name] for name in ("JAVA_HOME", "PYENV_VERSION", "GOROOT") if name in os.environ}
    return {**{name: place for name, place in places.items() if os.path.isdir(place)}, **kept}


def prefix_of(bin_folder: str) -> str:
    """The whole installation, where the folder is the bin of one."""
    parent, name = os.path.split(bin_folder.rstrip("/"))
    whole = name == "bin" and is_safe_to_show(parent) and parent != f"{owner_home()}/.local"
    return parent if whole and any(glob.glob(f"{glob.escape(parent)}/{s}") for s in _SIGNS_OF_A_PREFIX) else bin_folder


def is_safe_to_show(folder: str) -> bool:
    return os.path.isdir(folder) and not is_within(owner_home(), os.path.realpath(folder))


def _base_interpreter(environment: str) -> Iterator[str]:
    # A job may have written this file, so it is believed only where it names a real Python.
    for line in read_small_file(f"{environment}/pyvenv.cfg").splitlines():
        key, _, value = line.partition("=")
        prefix = os.path.dirname(os.path.normpath(value.strip()))
        if key.strip() == "home" and prefix.startswith("/") and glob.glob(f"{glob.escape(prefix)}/lib/python3*/os.py"):
            yield prefix
