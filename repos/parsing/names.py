"""Parses a symbol's name as people paste it: Outer$Inner.run(int), Box<T>::get, (*Cart).total, struct cart."""

import re
from typing import NamedTuple

# In #private and $property, the # and $ belong to the name and do not separate.
_SEPARATOR = re.compile(r"::|->|[.\\/:]|(?<=\w)#|(?<=\w)\$(?=[A-Z])")
_LEADING_KEYWORD = re.compile(r"^(?:class|def|enum|fn|func|function|interface|struct|type|union) ")
_GENERICS_OR_PARAMETERS = re.compile(r"<[^<>]*>|(?<=\w)\([^()]*\);?$")
_PUNCTUATION = re.compile(r"([!-/:-@\[-^`{-~])")


class QualifiedName(NamedTuple):
    qualifiers: list[str]
    name: str


def split_name(text: str) -> QualifiedName:
    """Splits a name from its qualifiers. The name is empty if the text has only separators."""
    plain = _LEADING_KEYWORD.sub("", text)
    # In C++'s operator<< and operator(), the punctuation is the name.
    if "operator" not in plain:
        while _GENERICS_OR_PARAMETERS.search(plain):
            plain = _GENERICS_OR_PARAMETERS.sub("", plain)
        plain = re.sub(r"[()*&]", "", plain).strip()
    parts = [part for part in _SEPARATOR.split(plain or text) if part]
    if not parts:
        return QualifiedName([], "")
    return QualifiedName(parts[:-1], parts[-1])


def whole_word_pattern(name: str) -> str:
    """Returns an RE2 expression that matches the name, but not as part of a longer word."""
    escaped = _PUNCTUATION.sub(r"\\\1", name)
    return f"{_word_boundary(name[:1])}{escaped}{_word_boundary(name[-1:])}"


def _word_boundary(char: str) -> str:
    # RE2's \b knows only ASCII word characters.
    is_word_character = char.isascii() and (char.isalnum() or char == "_")
    return r"\b" if is_word_character else ""
