"""Reads a name as people paste it: Outer$Inner.run(int), Box<T>::get, (*Cart).total, struct cart."""

import re

_SEPARATORS = re.compile(r"::|->|[.\\/:]|(?<=\w)#|(?<=\w)\$(?=[A-Z])")
_KEYWORD = re.compile(r"^(?:class|def|enum|fn|func|function|interface|struct|type|union) ")
_DECORATION = re.compile(r"<[^<>]*>|(?<=\w)\([^()]*\);?$")


def split_name(given: str) -> tuple[list[str], str]:
    """The qualifiers, and the name itself."""
    plain = _KEYWORD.sub("", given)
    if "operator" not in plain:
        while _DECORATION.search(plain):
            plain = _DECORATION.sub("", plain)
        plain = re.sub(r"[()*&]", "", plain).strip()
    *owners, name = [part for part in _SEPARATORS.split(plain or given) if part] or [""]
    return owners, name


def as_word(name: str) -> str:
    """An RE2 expression."""
    escaped = re.sub(r"([!-/:-@\[-^`{-~])", r"\\\1", name)
    start, end = (r"\b" if char.isascii() and (char.isalnum() or char == "_") else "" for char in (name[:1], name[-1:]))
    return f"{start}{escaped}{end}"
