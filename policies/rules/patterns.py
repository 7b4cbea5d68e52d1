"""Validates and matches a policy's path patterns.

A pattern starts at the repository's root, and can use `*`, `?` and whole-segment `**`. RE2 matches it in linear time.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

import re2

from policies.base.paths import fold, is_safe_name, nfc

MAX_PATTERN_LENGTH = 1024

_RE2_MAX_MEMORY_BYTES = 64 * 1024 * 1024
_BRACE_ALTERNATIVES = re.compile(r"\{[^{}]*,[^{}]*\}")
_WILDCARD_REGEXES = {"*": r"[^/\n]*", "?": r"[^/\n]"}
_ANY_FOLDERS = r"(?:[^/\n]+/)*"
_ANY_PATH = r"[^\n]+"
_ANYTHING_BENEATH = "(?:/.*)?"


def re2_options(**values: object) -> Any:
    """Returns RE2 options with these values set, a higher memory limit, and no logging to stderr."""
    options = re2.Options()
    options.log_errors = False
    options.max_mem = _RE2_MAX_MEMORY_BYTES
    for name, value in values.items():
        setattr(options, name, value)
    return options


def has_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def normalize_pattern(pattern: str, *, denies: bool = False) -> str:
    """Returns the pattern without a leading `./`, and with `**` after a trailing `/`.

    Raises ValueError, with advice, if it is invalid. Pass `denies` for an exclude pattern, which also rejects `[`.
    """
    if not pattern or len(pattern) > MAX_PATTERN_LENGTH or not is_safe_name(pattern):
        raise ValueError(f"must be 1 to {MAX_PATTERN_LENGTH} printable characters")
    if pattern != pattern.strip():
        raise ValueError("starts or ends with a space; remove it, or write ? for it")
    if "\\" in pattern:
        raise ValueError("contains a backslash; separate folders with /")
    if pattern.startswith("/"):
        raise ValueError("starts with /; patterns already start at the repository's root")
    if pattern.startswith("!"):
        raise ValueError("starts with !, which is not supported; list it without the ! under exclude")
    # Syntax from other tools would be taken literally here, and an exclude that matches nothing hides nothing.
    if _BRACE_ALTERNATIVES.search(pattern) or (denies and "[" in pattern):
        raise ValueError("uses {a,b} or [ab], which are not supported; list each one, or write ? for a real bracket")
    pattern = pattern.removeprefix("./")
    if pattern.endswith("/"):
        pattern += "**"
    for segment in pattern.split("/"):
        if segment in ("", ".", ".."):
            raise ValueError("has an empty, '.' or '..' part; write ** for everything")
        if "**" in segment and segment != "**":
            raise ValueError("has ** inside a name; ** must be a whole segment, as in **/*.py")
    return pattern


def segment_regex(segment: str) -> str:
    """Returns the regex for one segment of a pattern, which is the part between two slashes."""
    return "".join(_WILDCARD_REGEXES.get(char) or re2.escape(char) for char in segment)


def path_regex(pattern: str, translate: Callable[[str], str] = segment_regex) -> str:
    """Returns the regex for a whole pattern. `translate` gives the regex for each segment other than `**`."""
    *folders, name = pattern.split("/")
    folders_regex = "".join(_ANY_FOLDERS if folder == "**" else translate(folder) + "/" for folder in folders)
    name_regex = _ANY_PATH if name == "**" else translate(name)
    return folders_regex + name_regex


class PatternSet:
    """Matches a path against many patterns at once.

    With `denies`, case is ignored, and a pattern that matches a folder also matches everything beneath it.
    """

    def __init__(self, patterns: Iterable[str], *, denies: bool = False) -> None:
        self._normalize = fold if denies else nfc
        self._exact_patterns: dict[str, str] = {}
        # The pattern behind each regex in the set, by the regex's index.
        self._regex_patterns: list[str] = []
        self._regexes = re2.Set.FullMatchSet(re2_options())
        suffix = _ANYTHING_BENEATH if denies else ""
        for pattern in patterns:
            normalized = self._normalize(pattern)
            if denies or has_wildcard(pattern):
                self._regexes.Add(path_regex(normalized) + suffix)
                self._regex_patterns.append(pattern)
            else:
                self._exact_patterns[normalized] = pattern
        self._regexes.Compile()

    def match(self, path: str) -> str | None:
        """Returns the pattern that matches the path, or None. An exact path wins, then the first pattern listed."""
        normalized = self._normalize(path)
        if normalized in self._exact_patterns:
            return self._exact_patterns[normalized]
        if not self._regex_patterns:
            return None
        indexes = self._regexes.Match(normalized.encode())
        return self._regex_patterns[min(indexes)] if indexes else None
