"""Reads a regular expression that RE2 has accepted into a tree that matches at least what it matches.

Narrowing a search must never drop a file that holds a match, so whatever is doubtful is widened.
"""

import re
from dataclasses import dataclass
from typing import TypeAlias

import re2

from policies.rules.patterns import re2_options


@dataclass(frozen=True, slots=True)
class OneOf:
    """One character of these."""

    chars: frozenset[str]


@dataclass(frozen=True, slots=True)
class Anything:
    """A character that may be several bytes, or a whole masked secret."""


@dataclass(frozen=True, slots=True)
class Edge:
    start: bool


@dataclass(frozen=True, slots=True)
class Sequence:
    parts: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Choice:
    options: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Repeat:
    body: "Node"
    least: int
    most: int | None


Node: TypeAlias = OneOf | Anything | Edge | Sequence | Choice | Repeat

# The only characters outside ASCII that equal one inside it when case is ignored.
CASE_TWINS = "\u017f\u212a"
_PROBE = "".join(map(chr, range(1, 128))) + CASE_TWINS

_CLASS = r"\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*+\]"
_TOKEN = re.compile(rf"\((?:\?P?<\w+>|\?[a-zA-Z-]*[:)])?|{_CLASS}|\\[pP](?:\{{[^}}]*\}}|.)|\\.|.", re.DOTALL)
_REPEAT = re.compile(r"(?:([*+?])|\{(0|[1-9]\d{0,3})(,(0|[1-9]\d{0,3})?)?\})\??")
_MAY_LEAVE_ASCII = re.compile(r"^\[\^|^\.$|\[:\^|\\[pPWDSx0-9]|[^\x00-\x7f]")
_MAX_DEPTH = 40


class Unreadable(Exception):
    """The expression uses something that this reader does not follow."""


def parse(pattern: str, *, ignore_case: bool) -> Node:
    reader = _Reader(pattern)
    tree = reader.choice(ignore_case, 0)
    if reader.position != len(pattern):
        raise Unreadable
    return tree


def literal(text: str, *, ignore_case: bool) -> Node:
    return Sequence(tuple(_character(char, ignore_case) for char in text))


class _Reader:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.position = 0
        self._seen_end = False

    def choice(self, ignore_case: bool, depth: int) -> Node:
        if depth > _MAX_DEPTH:
            raise Unreadable
        options: list[list[Node]] = [[]]
        while (found := _TOKEN.match(self.pattern, self.position)) and found[0] != ")":
            token, self.position = found[0], found.end()
            if token == "|":
                options.append([])
            elif token.startswith("(?") and token.endswith(")"):
                ignore_case = _with_flags(token, ignore_case)
                if _REPEAT.match(self.pattern, self.position):
                    raise Unreadable
            else:
                options[-1].append(self._repeated(self._atom(token, ignore_case, depth)))
        sequences = tuple(Sequence(tuple(parts)) for parts in options)
        return sequences[0] if len(sequences) == 1 else Choice(sequences)

    def _atom(self, token: str, ignore_case: bool, depth: int) -> Node:
        if token.startswith("("):
            group = self.choice(_with_flags(token, ignore_case) if token.endswith(":") else ignore_case, depth + 1)
            self.position += 1
            return group
        if token in ("$", r"\z"):
            self._seen_end = True
            return Edge(start=False)
        if token in ("^", r"\A"):
            # After an end, which takes a carriage return along, a start could not match an empty line.
            return Sequence(()) if self._seen_end else Edge(start=True)
        if token in (r"\b", r"\B"):
            return Sequence(())
        if token in ("[", "\\", "*", "+", "?") or re.fullmatch(r"\\[QExC0-9]", token):
            raise Unreadable
        if (len(token) == 1 and token != ".") or (len(token) == 2 and token[0] == "\\" and not token[1].isalnum()):
            return _character(token[-1], ignore_case)
        return Anything() if _MAY_LEAVE_ASCII.search(token) else _members(token, ignore_case)

    def _repeated(self, node: Node) -> Node:
        if not (found := _REPEAT.match(self.pattern, self.position)):
            return node
        self.position = found.end()
        if found[1]:
            return Repeat(node, int(found[1] == "+"), 1 if found[1] == "?" else None)
        return Repeat(node, int(found[2]), int(found[4]) if found[4] else None if found[3] else int(found[2]))


def _with_flags(token: str, ignore_case: bool) -> bool:
    on, _, off = token[2:-1].partition("-")
    return "i" not in off and (ignore_case or "i" in on)


def _character(char: str, ignore_case: bool) -> Node:
    if char in "\ufffd\uffff" or (ignore_case and not char.isascii() and char.lower() != char.upper()):
        return Anything()
    if not ignore_case:
        return OneOf(frozenset(char))
    twins = {"s": "\u017f", "k": "\u212a"}.get(char.lower(), "")
    return OneOf(frozenset(char.lower() + char.upper() + twins))


def _members(token: str, ignore_case: bool) -> Node:
    try:
        found = re2.compile(token, re2_options(case_sensitive=not ignore_case)).findall(_PROBE)
    except re2.error:
        raise Unreadable from None
    return OneOf(frozenset(found))
