"""Git's ignore rules, matched in this process and in linear time. The user's global excludes play no part."""

import codecs
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import re2

from policies.rules.document import MIB
from policies.rules.patterns import re2_options
from repos.system.handles import NotAPlainFile, read_in

IGNORE_FILE = ".gitignore"
MAX_IGNORE_BYTES = 4 * MIB

_TOKEN = re.compile(r"\*+|\\.|\[[!^]?+(?:\]?+(?:\[:[a-z]+:\]|\\.|[^\]\\])*+)\]|.", re.DOTALL)
_CLASS_ITEM = re.compile(r"(\[:[a-z]+:\])|\\?(.)(?:-\\?(.))?", re.DOTALL)


class IgnoreFile:
    def __init__(self, content: bytes, ignore_case: bool) -> None:
        self._key = (content, ignore_case)
        self._negated: list[bool] = []
        options = re2_options(encoding=re2.Options.Encoding.LATIN1, case_sensitive=not ignore_case, dot_nl=True)
        self._set = re2.Set.FullMatchSet(options)
        for line in content.removeprefix(codecs.BOM_UTF8).decode("latin-1").split("\n"):
            self._add(line.removesuffix("\r"))
        self._set.Compile()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IgnoreFile) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def decides(self, path: str) -> bool | None:
        """Whether the last pattern that matches ignores the path. A folder's path ends in a slash."""
        found = self._set.Match(path.encode(errors="surrogateescape")) if self._negated else None
        return not self._negated[max(found)] if found else None

    def _add(self, line: str) -> None:
        if not line.startswith("#") and (regex := _translate(_trimmed(line).removeprefix("!"))):
            try:
                self._set.Add(regex.encode())
            except re2.error:
                return  # Git, too, lets a malformed pattern match nothing.
            self._negated.append(line.startswith("!"))


parse_ignore_file = lru_cache(maxsize=2048)(IgnoreFile)


@dataclass(frozen=True, slots=True)
class Ignores:
    """The rules in force in one folder: the innermost file first."""

    ignore_case: bool = False
    files: tuple[tuple[str, IgnoreFile], ...] = ()
    everything: bool = False

    def with_file(self, folder: str, content: bytes) -> Self:
        if not content or self.everything:
            return self
        added = (folder and folder + "/", parse_ignore_file(content, self.ignore_case))
        return replace(self, files=(added, *self.files))

    def hiding_everything(self) -> Self:
        return replace(self, files=(), everything=True)

    def beneath(self, folder: str) -> Self:
        return self.hiding_everything() if self.covers(folder + "/") else self

    def covers(self, path: str) -> bool:
        if self.everything or path.isascii():
            return self.everything or self._covers(path, None)
        return any(self._covers(path, form) for form in (None, "NFC", "NFD"))

    def _covers(self, path: str, form: str | None) -> bool:
        for prefix, file in self.files:
            rest = path[len(prefix) :]
            if (decision := file.decides(unicodedata.normalize(form, rest) if form else rest)) is not None:  # type: ignore[arg-type]
                return decision
        return False


def read_ignore_file(folder: int) -> bytes:
    """Raises OSError for one that is there and can't be read: its files must not show."""
    try:
        return read_in(folder, IGNORE_FILE, MAX_IGNORE_BYTES, hard_links=True)[0]
    except (FileNotFoundError, NotAPlainFile):
        return b""


def _trimmed(line: str) -> str:
    kept = line.rstrip(" ")
    escapes_a_space = kept != line and (len(kept) - len(kept.rstrip("\\"))) % 2
    return kept + " " if escapes_a_space else kept


def _translate(pattern: str) -> str | None:
    only_folders = pattern.endswith("/")
    pattern = pattern.removesuffix("/")
    head = "" if "/" in pattern else "(?:.*/)?"
    tokens = _TOKEN.findall(pattern.removeprefix("/"))
    if not tokens or "[" in tokens or "\\" in tokens:
        return None
    parts, position = [head], 0
    while position < len(tokens):
        token, after = tokens[position], tokens[position + 1 : position + 2]
        spans_folders = token.startswith("**") and not head and (position == 0 or tokens[position - 1] == "/")
        if spans_folders and after in ([], ["/"]):
            parts.append("(?:.*/)?" if after else ".*")
            position += len(after)
        else:
            parts.append(_translate_token(token))
        position += 1
    # A name can't be empty, so a pattern that ends in a wildcard must not swallow a folder's slash alone.
    body = "".join(parts)
    if tokens[-1].startswith("*") and (len(tokens) == 1 or tokens[-2] == "/"):
        body += "[^/]"
    return body + ("/" if only_folders else "/?")


def _translate_token(token: str) -> str:
    if token.startswith("*"):
        return "[^/]*"
    if token == "?":
        return "[^/]"
    return _translate_class(token[1:-1]) if token.startswith("[") else _byte(token[-1])


def _translate_class(body: str) -> str:
    negated = body.startswith(("!", "^"))
    members = ""
    for named, low, high in _CLASS_ITEM.findall(body[negated:]):
        span = range(ord(low), max(ord(low), ord(high or low)) + 1) if low else ()
        members += named + "".join(_byte(chr(code)) for code in span if code != ord("/"))
    return f"[^/{members}]" if negated else f"[{members or _byte(chr(0))}]"


def _byte(char: str) -> str:
    return f"\\x{ord(char):02x}"
