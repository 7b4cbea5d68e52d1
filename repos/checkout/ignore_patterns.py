"""Translates .gitignore patterns to RE2 regular expressions.

The expressions match bytes, as Git does, so patterns must be decoded as Latin-1. They match a whole path, relative
to the folder of the ignore file, in which a folder's path ends in a slash.
"""

import re

# A run of stars, an escaped character, a whole character class, or any other single character.
_TOKEN = re.compile(r"\*+|\\.|\[[!^]?+(?:\]?+(?:\[:[a-z]+:\]|\\.|[^\]\\])*+)\]|.", re.DOTALL)
# A named class such as [:upper:], a range such as a-z, or a single character.
_CLASS_ITEM = re.compile(r"(\[:[a-z]+:\])|\\?(.)(?:-\\?(.))?", re.DOTALL)
_ANY_FOLDERS = "(?:.*/)?"


def pattern_to_regex(line: str) -> str | None:
    """Returns the expression for a line of an ignore file, or None for a comment, a blank or a malformed line.

    A leading "!" is dropped. The caller must apply the negation.
    """
    if line.startswith("#"):
        return None
    pattern = _strip_trailing_spaces(line).removeprefix("!")
    ending = "/" if pattern.endswith("/") else "/?"
    pattern = pattern.removesuffix("/")
    tokens = _TOKEN.findall(pattern.removeprefix("/"))
    # A lone bracket is an unclosed class, and a lone backslash escapes nothing.
    if not tokens or "[" in tokens or "\\" in tokens:
        return None
    regex = _translate_anchored(tokens) if "/" in pattern else _translate_unanchored(tokens)
    # A name can't be empty, so "folder/*" must not match "folder/" itself.
    last_token = tokens[-1]
    if last_token.startswith("*") and _starts_segment(tokens, len(tokens) - 1):
        regex += "[^/]"
    return regex + ending


def _strip_trailing_spaces(line: str) -> str:
    """Removes trailing spaces, except for one that a backslash escapes."""
    stripped = line.rstrip(" ")
    backslashes = len(stripped) - len(stripped.rstrip("\\"))
    if stripped != line and backslashes % 2 == 1:
        return stripped + " "
    return stripped


def _translate_anchored(tokens: list[str]) -> str:
    """Translates a pattern that contains a slash. In these, a "**" that is a whole segment spans folders."""
    parts = []
    position = 0
    while position < len(tokens):
        token = tokens[position]
        is_globstar = token.startswith("**") and _starts_segment(tokens, position)
        if is_globstar and position == len(tokens) - 1:
            parts.append(".*")
        elif is_globstar and tokens[position + 1] == "/":
            parts.append(_ANY_FOLDERS)
            position += 1  # That expression includes the slash.
        else:
            parts.append(_translate_token(token))
        position += 1
    return "".join(parts)


def _translate_unanchored(tokens: list[str]) -> str:
    """Translates a pattern without a slash, which matches a name at any depth."""
    return _ANY_FOLDERS + "".join(map(_translate_token, tokens))


def _starts_segment(tokens: list[str], position: int) -> bool:
    return position == 0 or tokens[position - 1] == "/"


def _translate_token(token: str) -> str:
    if token.startswith("*"):
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if token.startswith("["):
        return _translate_class(token[1:-1])
    # The last character is the literal, whether or not a backslash precedes it.
    return _escape_byte(ord(token[-1]))


def _translate_class(body: str) -> str:
    """Translates what is between the brackets of a character class."""
    negated = body.startswith(("!", "^"))
    if negated:
        body = body[1:]
    members = ""
    for named_class, low, high in _CLASS_ITEM.findall(body):
        if named_class:
            members += named_class
        else:
            # A reversed range matches only its first character.
            last = max(low, high)
            members += "".join(_escape_byte(code) for code in range(ord(low), ord(last) + 1) if code != ord("/"))
    if negated:
        return f"[^/{members}]"
    # RE2 has no empty class. NUL serves as one, because no path contains it.
    return f"[{members or _escape_byte(0)}]"


def _escape_byte(code: int) -> str:
    return f"\\x{code:02x}"
