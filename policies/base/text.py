"""Keeps other people's text from acting on a terminal, a log or a spreadsheet."""

import re

# Controls, line separators, bidirectional overrides and lone surrogates.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def one_line(text: str, limit: int | None = None) -> str:
    """The text with every active character written as an escape, cut to `limit`."""
    shown = _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text[: limit and limit + 1])
    return shown if limit is None or len(shown) <= limit else shown[: limit - 1] + "…"


def many_lines(text: str) -> str:
    """As `one_line`, but line ends and tabs stay."""
    lines = text.replace("\r\n", "\n").split("\n")
    return "\n".join("\t".join(map(one_line, line.split("\t"))) for line in lines)


def quoted(text: str) -> str:
    """A client's value as it is repeated in a message."""
    return f"'{one_line(text, 200)}'"


def spreadsheet_cell(text: str) -> str:
    shown = one_line(text)
    return f"'{shown}" if shown.lstrip().startswith(("=", "+", "-", "@")) else shown


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
