"""Paths inside a checkout: one spelling, and the folded form in which denials compare."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from policies.base.text import quoted
from policies.refusal import Code, Refusal

MAX_PATH_BYTES = 4096
MAX_NAME_BYTES = 255

# A name with a control character could forge a line of a result; a surrogate is a byte that is not UTF-8.
_UNSERVABLE = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")
# HFS+ skips these when it compares names, so there ".g\u200cit" is ".git".
_IGNORABLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def nfc(path: str) -> str:
    return path if path.isascii() else unicodedata.normalize("NFC", path)


def fold(path: str) -> str:
    """The same string for every spelling that some filesystem takes as one name."""
    if path.isascii():
        return path.lower()
    return nfc(unicodedata.normalize("NFD", _IGNORABLE.sub("", path)).casefold())


def is_safe_name(name: str) -> bool:
    return _UNSERVABLE.search(name) is None


def is_valid(path: str) -> bool:
    """Whether this is a path in its one spelling: relative, with no empty, `.` or `..` part."""
    return is_safe_name(path) and not {"", ".", ".."}.intersection(path.split("/"))


def parse_path(given: str, *, roots: Sequence[str] = ()) -> str:
    """The one spelling of a client's path; the root is "". An absolute path must lie in one of `roots`."""
    if not is_safe_name(given):
        raise _invalid(given, "holds a control character")
    parts = _parts(given)
    if len(given.encode()) > MAX_PATH_BYTES or any(len(part.encode()) > MAX_NAME_BYTES for part in parts):
        raise _invalid(given, "is too long")
    if ".." in parts:
        raise _invalid(given, "holds '..'")
    if not given.startswith("/"):
        return "/".join(parts)
    for root in map(_parts, roots):
        if parts[: len(root)] == root:
            return "/".join(parts[len(root) :])
    raise _invalid(given, "is outside the checkout")


def parents(path: str) -> Iterator[str]:
    """The folders above a path, outermost first, without the root."""
    end = path.find("/")
    while end != -1:
        yield path[:end]
        end = path.find("/", end + 1)


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def is_within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(folder.rstrip("/") + "/")


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _invalid(given: str, problem: str) -> Refusal:
    return Refusal(
        Code.INVALID_ARGUMENT,
        f"The path {quoted(given)} {problem}. Give a path from the checkout's root, such as src/app.py.",
    )
