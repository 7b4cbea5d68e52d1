"""Validates, normalizes and compares paths inside a checkout."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from policies.base.text import quoted
from policies.refusal import Code, Refusal

MAX_PATH_BYTES = 4096
MAX_NAME_BYTES = 255

# A name with a control character could forge a line of a result; a surrogate is a byte that is not UTF-8.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")
# HFS+ skips these when it compares names, so there ".g\u200cit" is ".git".
_IGNORED_BY_HFS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def nfc(path: str) -> str:
    """Returns the path in Unicode's composed form, NFC."""
    return path if path.isascii() else unicodedata.normalize("NFC", path)


def fold(path: str) -> str:
    """Returns the path with its case and Unicode form normalized, so that two spellings of one file compare equal.

    Deny rules match on this, so that another spelling can't get around them.
    """
    if path.isascii():
        return path.lower()
    return nfc(unicodedata.normalize("NFD", _IGNORED_BY_HFS.sub("", path)).casefold())


def is_safe_name(name: str) -> bool:
    """Returns whether the name is valid UTF-8 with no control character or line separator."""
    return _UNSAFE_CHARACTERS.search(name) is None


def is_valid(path: str) -> bool:
    """Returns whether the path is in normal form: safe, relative, and with no empty, `.` or `..` part."""
    return is_safe_name(path) and not {"", ".", ".."}.intersection(path.split("/"))


def has_dot_component(path: str) -> bool:
    """Returns whether the file's name, or that of a folder above it, starts with a dot."""
    return "/." in f"/{path}"


def parse_path(path: str, *, roots: Sequence[str] = ()) -> str:
    """Returns a client's path in normal form, where the checkout's root is "". Raises a Refusal if it is invalid.

    An absolute path must be inside one of `roots`, and is made relative to it.
    """
    if not is_safe_name(path):
        raise _invalid(path, "contains a control character")
    parts = _parts(path)
    if len(path.encode()) > MAX_PATH_BYTES or any(len(part.encode()) > MAX_NAME_BYTES for part in parts):
        raise _invalid(path, "is too long")
    if ".." in parts:
        raise _invalid(path, "contains '..'")
    if not path.startswith("/"):
        return "/".join(parts)
    for root_parts in map(_parts, roots):
        if parts[: len(root_parts)] == root_parts:
            return "/".join(parts[len(root_parts) :])
    raise _invalid(path, "is outside the checkout")


def parents(path: str) -> Iterator[str]:
    """Yields the folders above a path, outermost first, without the root."""
    end = path.find("/")
    while end != -1:
        yield path[:end]
        end = path.find("/", end + 1)


def join(folder: str, name: str) -> str:
    """Returns the path of a name in a folder, where the root folder is ""."""
    return f"{folder}/{name}" if folder else name


def is_within(path: str, folder: str) -> bool:
    """Returns whether the path is the folder or is beneath it. The root folder, "", contains every path."""
    return not folder or path == folder or path.startswith(folder.rstrip("/") + "/")


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _invalid(path: str, problem: str) -> Refusal:
    return Refusal(
        Code.INVALID_ARGUMENT,
        f"The path {quoted(path)} {problem}. Give a path from the checkout's root, such as src/app.py.",
    )
