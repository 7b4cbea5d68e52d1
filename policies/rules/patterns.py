"""Policy patterns: from the root, with `*`, `?` and whole-segment `**`. They match in linear time."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import re2

from policies.base.paths import fold, is_safe_name, nfc

MAX_PATTERN_LENGTH = 1024


def re2_options(**values: object) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 64 << 20
    for name, value in values.items():
        setattr(options, name, value)
    return options


def has_wildcard(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def normalize_pattern(pattern: str, *, denies: bool = False) -> str:
    """The pattern as it is stored. Raises ValueError with the problem."""
    if not pattern or len(pattern) > MAX_PATTERN_LENGTH or not is_safe_name(pattern):
        raise ValueError(f"must be 1 to {MAX_PATTERN_LENGTH} printable characters")
    if pattern != pattern.strip():
        raise ValueError("starts or ends with a space; remove it, or write ? for it")
    if "\\" in pattern:
        raise ValueError("holds a backslash; separate folders with /")
    if pattern.startswith("/"):
        raise ValueError("starts with /; patterns already start at the repository's root")
    if pattern.startswith("!"):
        raise ValueError("starts with !, which patterns lack; list it without the ! under exclude")
    # Syntax from other tools would be taken literally here, and an exclude that matches nothing hides nothing.
    if re.search(r"\{[^{}]*,[^{}]*\}", pattern) or (denies and "[" in pattern):
        raise ValueError("uses {a,b} or [ab], which patterns lack; list each one, or write ? for a real bracket")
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
    wildcards = {"*": r"[^/\n]*", "?": r"[^/\n]"}
    return "".join(wildcards.get(char) or re2.escape(char) for char in segment)


def path_regex(pattern: str, translate: Callable[[str], str] = segment_regex) -> str:
    *folders, name = pattern.split("/")
    head = "".join(r"(?:[^/\n]+/)*" if folder == "**" else translate(folder) + "/" for folder in folders)
    return head + (r"[^\n]+" if name == "**" else translate(name))


class PatternSet:
    """Finds the pattern that matches a path. A denying set ignores case and covers everything beneath."""

    def __init__(self, patterns: Iterable[str], *, denies: bool = False) -> None:
        self._spell = fold if denies else nfc
        self._exact: dict[str, str] = {}
        self._patterns: list[str] = []
        self._set = re2.Set.FullMatchSet(re2_options())
        for pattern in patterns:
            spelled = self._spell(pattern)
            if denies or has_wildcard(pattern):
                self._set.Add(path_regex(spelled) + ("(?:/.*)?" if denies else ""))
                self._patterns.append(pattern)
            else:
                self._exact[spelled] = pattern
        self._set.Compile()

    def match(self, path: str) -> str | None:
        spelled = self._spell(path)
        if spelled in self._exact:
            return self._exact[spelled]
        found = self._set.Match(spelled.encode()) if self._patterns else None
        return self._patterns[min(found)] if found else None
