"""Parses a regular expression that RE2 has accepted into a syntax tree.

The tree is used to rule files out of a search, which must never drop a file that has a match. So the tree matches
at least what the expression matches, and is widened wherever there is doubt.
"""

import re
from dataclasses import dataclass
from typing import TypeAlias

import re2

from policies.rules.patterns import re2_options


@dataclass(frozen=True, slots=True)
class OneOf:
    """Matches one of these characters."""

    chars: frozenset[str]


@dataclass(frozen=True, slots=True)
class AnyChar:
    """Matches any character. In the raw file, that may be several bytes, or a whole secret that gets masked."""


@dataclass(frozen=True, slots=True)
class Anchor:
    """Matches at the start of a line, or at its end."""

    start: bool


@dataclass(frozen=True, slots=True)
class Sequence:
    """Matches its parts one after another. With no parts, it matches the empty string."""

    parts: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Choice:
    """Matches any one of its options."""

    options: tuple["Node", ...]


@dataclass(frozen=True, slots=True)
class Repeat:
    """Matches its body several times. A maximum of None means no limit."""

    body: "Node"
    minimum: int
    maximum: int | None


Node: TypeAlias = OneOf | AnyChar | Anchor | Sequence | Choice | Repeat

# The long s and the Kelvin sign are the only non-ASCII characters that match an ASCII letter when case is ignored.
FOLDS_TO_ASCII = {"\u017f": "s", "\u212a": "k"}
_NON_ASCII_VARIANT = {letter: variant for variant, letter in FOLDS_TO_ASCII.items()}
# Every character that an ASCII-only class can match.
_ALPHABET = "".join(map(chr, range(1, 128))) + "".join(FOLDS_TO_ASCII)
# In searched text, these stand for undecodable bytes and for a masked secret.
_PLACEHOLDERS = "\ufffd\uffff"

_CLASS = r"\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*+\]"
# A group's opening or flags, a character class, a Unicode class, an escape, or one character.
_TOKEN = re.compile(rf"\((?:\?P?<\w+>|\?[a-zA-Z-]*[:)])?|{_CLASS}|\\[pP](?:\{{[^}}]*\}}|.)|\\.|.", re.DOTALL)
_COUNT = r"0|[1-9]\d{0,3}"
_QUANTIFIER = re.compile(rf"(?:(?P<sign>[*+?])|\{{(?P<min>{_COUNT})(?P<comma>,(?P<max>{_COUNT})?)?\}})\??")
_SIGN_BOUNDS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_MAY_MATCH_NON_ASCII = re.compile(r"^\[\^|^\.$|\[:\^|\\[pPWDSx0-9]|[^\x00-\x7f]")
_MAX_DEPTH = 40


class UnsupportedSyntax(Exception):
    """The expression uses syntax that this parser does not handle."""


def parse(pattern: str, *, ignore_case: bool) -> Node:
    """Returns the tree of a regular expression. Raises UnsupportedSyntax if it can't be sure of the meaning."""
    parser = _Parser(pattern)
    tree = parser.parse_choice(ignore_case, depth=0)
    if parser.position != len(pattern):
        raise UnsupportedSyntax
    return tree


def literal(text: str, *, ignore_case: bool) -> Node:
    """Returns the tree that matches a plain string."""
    return Sequence(tuple(_character(char, ignore_case) for char in text))


class _Parser:
    """A recursive-descent parser that turns one RE2 expression into a tree of nodes."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.position = 0
        self._seen_end_anchor = False

    def parse_choice(self, ignore_case: bool, depth: int) -> Node:
        """Parses alternatives, up to a closing parenthesis or the end of the pattern."""
        if depth > _MAX_DEPTH:
            raise UnsupportedSyntax
        options: list[list[Node]] = [[]]
        while token := self._next_token():
            if token == "|":
                options.append([])
            elif token.startswith("(?") and token.endswith(")"):
                ignore_case = _ignore_case_after(token, ignore_case)
                if _QUANTIFIER.match(self.pattern, self.position):
                    raise UnsupportedSyntax
            else:
                atom = self._parse_atom(token, ignore_case, depth)
                options[-1].append(self._parse_quantifier(atom))
        sequences = tuple(Sequence(tuple(parts)) for parts in options)
        return sequences[0] if len(sequences) == 1 else Choice(sequences)

    def _next_token(self) -> str | None:
        """Consumes and returns a token. Returns None at a closing parenthesis or the end of the pattern."""
        match = _TOKEN.match(self.pattern, self.position)
        if match is None or match[0] == ")":
            return None
        self.position = match.end()
        return match[0]

    def _parse_atom(self, token: str, ignore_case: bool, depth: int) -> Node:
        if token.startswith("("):
            if token.endswith(":"):
                ignore_case = _ignore_case_after(token, ignore_case)
            group = self.parse_choice(ignore_case, depth + 1)
            self.position += len(")")
            return group
        if token in ("$", r"\z"):
            self._seen_end_anchor = True
            return Anchor(start=False)
        if token in ("^", r"\A"):
            # On raw bytes an end anchor consumes a carriage return, so a start anchor after it would miss empty lines.
            return Sequence(()) if self._seen_end_anchor else Anchor(start=True)
        if token in (r"\b", r"\B"):
            return Sequence(())
        return _character_or_class(token, ignore_case)

    def _parse_quantifier(self, atom: Node) -> Node:
        """Returns the atom, wrapped in a Repeat if a quantifier follows it."""
        match = _QUANTIFIER.match(self.pattern, self.position)
        if not match:
            return atom
        self.position = match.end()
        if match["sign"]:
            return Repeat(atom, *_SIGN_BOUNDS[match["sign"]])
        minimum = int(match["min"])
        if not match["comma"]:
            return Repeat(atom, minimum, minimum)
        return Repeat(atom, minimum, int(match["max"]) if match["max"] else None)


def _ignore_case_after(flags_token: str, ignore_case: bool) -> bool:
    """Returns whether case is ignored after a token such as `(?i)` or `(?s-i:`."""
    enabled, _, disabled = flags_token[2:-1].partition("-")
    return "i" not in disabled and (ignore_case or "i" in enabled)


def _character_or_class(token: str, ignore_case: bool) -> Node:
    if token in ("[", "\\", "*", "+", "?") or re.fullmatch(r"\\[QExC0-9]", token):
        raise UnsupportedSyntax
    is_plain = len(token) == 1 and token != "."
    is_escaped_punctuation = len(token) == 2 and token.startswith("\\") and not token[-1].isalnum()
    if is_plain or is_escaped_punctuation:
        return _character(token[-1], ignore_case)
    if _MAY_MATCH_NON_ASCII.search(token):
        return AnyChar()
    return _ascii_class(token, ignore_case)


def _character(char: str, ignore_case: bool) -> Node:
    if char in _PLACEHOLDERS:
        return AnyChar()
    if not ignore_case:
        return OneOf(frozenset(char))
    if not char.isascii() and char.lower() != char.upper():
        return AnyChar()
    return OneOf(frozenset(char.lower() + char.upper() + _NON_ASCII_VARIANT.get(char.lower(), "")))


def _ascii_class(token: str, ignore_case: bool) -> Node:
    """Returns a node that lists the characters of an ASCII-only class, such as [a-f], as RE2 itself matches them."""
    try:
        members = re2.compile(token, re2_options(case_sensitive=not ignore_case)).findall(_ALPHABET)
    except re2.error:
        raise UnsupportedSyntax from None
    return OneOf(frozenset(members))
