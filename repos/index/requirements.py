"""The pieces of words that a file must hold for a pattern to match in it."""

import re
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

from repos.parsing.regex_syntax import Choice, Edge, Node, OneOf, Repeat, Sequence

_MAX_SPELLINGS = 16
_PIECE = re.compile(r"[a-z0-9_]{3,}")
_WHOLE_WORD = re.compile(r"(?<= )[a-z]+(?= )")
_FOLDED = {"\u017f": "s", "\u212a": "k"}


@dataclass(frozen=True)
class Group:
    """All of its parts, or any one. A string is a lower-case piece of one word."""

    every: bool
    parts: tuple["Requirement", ...]


@dataclass(frozen=True)
class Words:
    """Each is a whole word of letters, which tells a phrase from its trigrams: `fault` is not in `default`."""

    words: tuple[str, ...]


Requirement: TypeAlias = Group | Words | str


def requirement(node: Node) -> Requirement | None:
    """None where any file could match."""
    if (spellings := _spellings(node)) is not None:
        return _one_of(spellings)
    match node:
        case Sequence(parts):
            return _in_sequence(parts)
        case Choice(options):
            return _group([requirement(option) for option in options], every=False)
        case Repeat(body, least, _) if least:
            return _in_sequence((body,) * min(least, 3)) if _spellings(body) is not None else requirement(body)
    return None


def _spellings(node: Node) -> set[str] | None:
    """Every text that the node matches, folded as the index folds, where those are few."""
    match node:
        case OneOf(chars):
            found = {
                _FOLDED.get(char) or (char.lower() if char.isascii() and (char.isalnum() or char == "_") else " ")
                for char in chars
            }
        case Edge():
            found = {""}
        case Choice(options):
            each = [_spellings(option) for option in options]
            found = set() if None in each else {text for texts in each for text in texts or ()}
        case Repeat(body, 0, 1):
            found = inner | {""} if (inner := _spellings(body)) else set()
        case Sequence(parts):
            found = {""}
            for part in parts:
                if not (found := _joined(found, _spellings(part)) or set()):
                    break
        case _:
            return None
    return found if 0 < len(found) <= _MAX_SPELLINGS else None


def _joined(starts: set[str], ends: set[str] | None) -> set[str] | None:
    fits = ends is not None and len(starts) * len(ends) <= _MAX_SPELLINGS
    return {start + end for start, end in product(starts, ends or ())} if fits else None


def _in_sequence(parts: tuple[Node, ...]) -> Requirement | None:
    needed, run = list[Requirement | None](), {""}
    for part in parts:
        spellings = _spellings(part)
        if (longer := _joined(run, spellings)) is None:
            needed += [_one_of(run), requirement(part) if spellings is None else None]
        run = longer or spellings or {""}
    return _group([*needed, _one_of(run)], every=True)


def _one_of(spellings: set[str]) -> Requirement | None:
    return _group(list(map(_in_text, sorted(spellings))), every=False)


def _in_text(text: str) -> Requirement | None:
    words = tuple(dict.fromkeys(_WHOLE_WORD.findall(text)))
    return _group([Words(words) if words else None, *_PIECE.findall(_WHOLE_WORD.sub("", text))], every=True)


def _group(parts: list[Requirement | None], *, every: bool) -> Requirement | None:
    known = tuple(dict.fromkeys(part for part in parts if part is not None))
    if not known or (not every and None in parts):
        return None
    return known[0] if len(known) == 1 else Group(every, known)
