"""Escapes untrusted text so that it can't control a terminal, forge a log line or run in a spreadsheet."""

import re

# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_QUOTED_CHARS = 200
_FORMULA_PREFIXES = ("=", "+", "-", "@")


def one_line(text: str, limit: int | None = None) -> str:
    """Returns the text with line ends and other control characters written as backslash escapes.

    A result longer than `limit` is cut and ends in an ellipsis.
    """
    if limit is not None:
        # Don't escape more than can be shown. The extra character tells whether the text is too long.
        text = text[: limit + 1]
    escaped = _UNSAFE_CHARACTERS.sub(_escape, text)
    if limit is not None and len(escaped) > limit:
        return escaped[: limit - 1] + "…"
    return escaped


def escape_multiline(text: str) -> str:
    """Returns the text with control characters written as backslash escapes. Tabs and LF stay, and CRLF becomes LF."""
    lines = text.replace("\r\n", "\n").split("\n")
    return "\n".join(_escape_except_tabs(line) for line in lines)


def quoted(text: str) -> str:
    """Returns an untrusted value escaped, shortened and in quotes, for use in a message."""
    return f"'{one_line(text, _MAX_QUOTED_CHARS)}'"


def spreadsheet_cell(text: str) -> str:
    """Returns the text escaped, with an apostrophe in front if a spreadsheet would take it for a formula."""
    escaped = one_line(text)
    return f"'{escaped}" if escaped.lstrip().startswith(_FORMULA_PREFIXES) else escaped


def counted(number: int, noun: str, plural: str = "") -> str:
    """Returns the number with its noun, as in "1 file" or "1,200 files". Pass `plural` if it is irregular."""
    if number == 1:
        return f"{number:,} {noun}"
    return f"{number:,} {plural or noun + 's'}"


def _escape(match: re.Match[str]) -> str:
    return match.group().encode("unicode_escape").decode()


def _escape_except_tabs(line: str) -> str:
    return "\t".join(map(one_line, line.split("\t")))
