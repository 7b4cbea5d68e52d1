"""The globs that clients search with. As in ripgrep, one without a slash matches at any depth."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import re2

from policies.base.paths import nfc
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from policies.rules.patterns import path_regex, re2_options
from repos.checkout import Checkout

_MAX_ALTERNATIVES = 64
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_TOKEN = re.compile(r"\*+|\\.|\[[!^]?+[^/][^\]/]*\]|\{[\w.-]+\}|.", re.DOTALL)
_SPECIAL = re.compile(r"\*+/?|\?|\\.|\[.*\]|\{.*\}|[^\x00-\x7f]")


@dataclass(frozen=True)
class Glob:
    regex: Any
    negated: bool = False
    # Every match lies beneath `folder`, holds `required` and ends in `ending`.
    folder: str = ""
    required: str = ""
    ending: str = ""

    def matches(self, path: str) -> bool:
        return (self.regex.fullmatch(nfc(path).encode()) is not None) != self.negated

    def select(self, checkout: Checkout) -> Iterator[str]:
        paths = checkout.listing.paths
        near: Iterable[str] = paths.beneath(self.folder) if self.folder else paths.containing(self.required)
        near = (path for path in near if path.endswith(self.ending) and self.required in path)
        return checkout.visible(filter(self.matches, near))


def compile_glob(checkout: Checkout, given: str) -> Glob:
    negated = given.startswith("!")
    written = given[negated:]
    pattern = nfc(checkout.parse(written))
    if not pattern or (not re.search(r"[*?{]", pattern) and checkout.is_folder(checkout.parse(written))):
        return _compile([_escaped(pattern) + "/**" if pattern else "**"], negated, given)
    if written.endswith("/"):
        pattern += "/**"
    anchored = written.startswith(("/", "./"))
    return _compile([each if anchored or "/" in each else f"**/{each}" for each in _expand(pattern)], negated, given)


def _compile(patterns: list[str], negated: bool, given: str) -> Glob:
    either = "|".join(path_regex(pattern, _segment_regex) for pattern in patterns)
    try:
        # Leaving out a folder leaves out what is in it.
        regex = re2.compile(f"(?:{either}){'(?:/.*)?' * negated}".encode(), re2_options(max_mem=8 << 20))
    except re2.error:
        raise Refusal(
            Code.INVALID_ARGUMENT, f"The glob {quoted(given)} is invalid. Try one like src/**/*.py."
        ) from None
    if negated or len(patterns) > 1:
        return Glob(regex, negated)
    literals = _SPECIAL.split(patterns[0])
    folder, required = literals[0].rpartition("/")[0], max(literals, key=len).strip("/")
    return Glob(regex, folder=folder, required=required, ending=literals[-1].rpartition("/")[2])


def _expand(pattern: str) -> list[str]:
    done, pending = [], [pattern]
    while pending:
        current = pending.pop()
        if found := _BRACES.search(current):
            pending += [current[: found.start()] + option + current[found.end() :] for option in found[1].split(",")]
        else:
            done.append(current)
        if len(done) + len(pending) > _MAX_ALTERNATIVES:
            raise Refusal(Code.TOO_LARGE, f"A glob may have {_MAX_ALTERNATIVES} alternatives. Split it.")
    return done


def _segment_regex(segment: str) -> str:
    return "".join(map(_token_regex, _TOKEN.findall(segment)))


def _token_regex(token: str) -> str:
    if token.startswith("*") or token == "?":
        return "[^/]*" if token != "?" else "[^/]"
    if token.startswith("{") and len(token) > 1:
        # One alternative, or a template's folder name.
        return f"(?:{re2.escape(token[1:-1])}|{re2.escape(token)})"
    if not token.startswith("[") or len(token) == 1:
        return str(re2.escape(token[-1]))
    negated = token[1] in "!^"
    ranges = re.findall(r"(.)(?:-(.))?", token[1 + negated : -1])
    members = "".join(f"\\x{{{ord(low):x}}}-\\x{{{ord(max(low, high)):x}}}" for low, high in ranges)
    # Web frameworks name folders [id], so the brackets may also mean themselves.
    return f"(?:[{'^/' * negated}{members}]|{re2.escape(token)})"


def _escaped(path: str) -> str:
    return path.replace("\\", "\\\\").replace("[", "\\[")
