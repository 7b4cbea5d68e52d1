"""A client's search pattern: matched in linear time, one line at a time, on masked text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import re2

from policies.base.text import one_line
from policies.refusal import Code, Refusal
from policies.rules.masking import MASK
from policies.rules.patterns import re2_options
from repos.checkout.document import SECRET, Document
from repos.checkout.encodings import UTF16_MARKS
from repos.parsing import regex_syntax
from repos.parsing.regex_syntax import Anything, Choice, Edge, Node, OneOf, Repeat, Sequence

_NOTHING = "x{0}"
_SINGLE_BYTE_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*\\C")


@dataclass(frozen=True, slots=True)
class Match:
    line: int
    column: int


class Pattern:
    def __init__(self, text: str, literal: bool, case_sensitive: bool) -> None:
        self._literal, self._ignore_case = literal, not case_sensitive
        if "\n" in text.strip("\n"):
            raise Refusal(Code.INVALID_ARGUMENT, "A pattern matches within one line. Give one line.")
        if not literal and _SINGLE_BYTE_ESCAPE.search(text):
            raise Refusal(Code.INVALID_ARGUMENT, "A pattern can't hold \\C. For plain text, set literal to true.")
        self.text = text.strip("\n")
        options = re2_options(case_sensitive=case_sensitive, never_nl=True, never_capture=True, max_mem=16 << 20)
        try:
            self._exact = re2.compile(("(?m)" + (re2.escape(self.text) if literal else self.text)).encode(), options)
        except re2.error as error:
            reason = one_line(error.args[0].decode(errors="replace").replace("(?m)", ""), 200)
            advice = "The syntax is RE2's, with no look-around or back-references. For plain text, set literal to true."
            raise Refusal(Code.INVALID_ARGUMENT, f"The pattern is invalid ({reason}). {advice}") from None

    @cached_property
    def tree(self) -> Node | None:
        try:
            return (regex_syntax.literal if self._literal else regex_syntax.parse)(
                self.text, ignore_case=self._ignore_case
            )
        except regex_syntax.Unreadable:
            return None

    @cached_property
    def loose(self) -> str | None:
        """An expression over bytes that finds, in a raw file, at least what this pattern finds once it is masked."""
        return None if self.tree is None else _over_bytes(self.tree)

    def may_match(self, data: bytes) -> bool:
        if self._loose is None or data.startswith(UTF16_MARKS):
            return True
        return self._loose.search(data.removeprefix(b"\xef\xbb\xbf")) is not None

    def matches(self, document: Document) -> Iterator[Match]:
        """The first match on each line. A column counts in the line as it is shown."""
        text = document.searchable.encode()
        end = len(text) - text.endswith(b"\n")
        line, counted_to, position = 1, 0, 0
        while text and position <= end and (found := self._exact.search(text, position, end)):
            start = text.rfind(b"\n", 0, found.start()) + 1
            line, counted_to = line + text.count(b"\n", counted_to, start), start
            before = text[start : found.start()].decode(errors="ignore")
            yield Match(line, len(before.replace(SECRET, MASK) if document.secrets else before))
            position = text.find(b"\n", found.end()) + 1 or end + 1

    @cached_property
    def _loose(self) -> Any:
        if self.loose is not None:
            options = re2_options(encoding=re2.Options.Encoding.LATIN1, never_capture=True, max_mem=16 << 20)
            with suppress(re2.error):
                return re2.compile(f"(?m){self.loose}".encode(), options)
        return None


compile_pattern = lru_cache(maxsize=16)(Pattern)


def _over_bytes(node: Node) -> str:
    match node:
        case OneOf(chars):
            return _one_of(chars - {"\n"})
        case Anything() | Repeat(Anything(), 1, _):
            return ".+"
        case Repeat(Anything(), least, _):
            return f".{{{least},}}"
        case Edge(start):
            return "^" if start else r"(?:\r?$)"
        case Sequence(parts):
            return "".join(map(_over_bytes, parts)) or _NOTHING
        case Choice(options):
            return "(?:" + "|".join(map(_over_bytes, options)) + ")"
        case Repeat(body, least, most):
            return f"(?:{_over_bytes(body)}){{{least},{'' if most is None else most}}}"


def _one_of(chars: frozenset[str]) -> str:
    spellings = {char.encode(codec, "ignore") for char in chars for codec in ("utf-8", "cp1252")} - {b""}
    escaped = sorted("".join(f"\\x{byte:02x}" for byte in spelling) for spelling in spellings) or [r"\x00"]
    single, longer = [each for each in escaped if len(each) == 4], [each for each in escaped if len(each) > 4]
    options = [*([f"[{''.join(single)}]"] if len(single) > 1 else single), *longer]
    return options[0] if len(options) == 1 else f"(?:{'|'.join(options)})"
