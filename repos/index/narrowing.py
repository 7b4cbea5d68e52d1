"""Asks the index which contents can meet a requirement."""

import json

from repos.index.reader import Reader
from repos.index.requirements import Group, Requirement, Words
from repos.index.store import SLICE_BITS

_MAX_TOKENS = 16
_MAX_QUERIES = 200
# Reading a file costs about as much as listing this many rows.
_ROWS_A_FILE = 100
_FEW_FILES = 4


class Narrowing:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._queries = reader, 0

    def holding(self, needed: Requirement, most_rows: int | None = None) -> set[int] | None:
        """None where it is not worth finding out."""
        if isinstance(needed, str):
            trigrams = list(dict.fromkeys(needed[start : start + 3] for start in range(len(needed) - 2)))
            return self._matching("grams", SLICE_BITS, trigrams, most_rows)
        if isinstance(needed, Words):
            return self._matching("terms", 0, list(needed.words), most_rows)
        return self._all(needed, most_rows) if needed.every else self._any(needed, most_rows)

    def _all(self, group: Group, most_rows: int | None) -> set[int] | None:
        found: set[int] | None = None
        for part in sorted(group.parts, key=_letters, reverse=True):
            if found is not None and len(found) <= _FEW_FILES:
                break
            if (more := self.holding(part, most_rows if found is None else len(found) * _ROWS_A_FILE)) is not None:
                found = more if found is None else found & more
        return found

    def _any(self, group: Group, most_rows: int | None) -> set[int] | None:
        found: set[int] = set()
        for part in group.parts:
            if (more := self.holding(part, most_rows)) is None:
                return None
            found |= more
        return found

    def _matching(self, table: str, shift: int, tokens: list[str], most_rows: int | None) -> set[int] | None:
        self._queries += 1
        if self._queries > _MAX_QUERIES:
            return None
        every = " ".join(f'"{token}"' for token in tokens[:: len(tokens) // _MAX_TOKENS + 1])
        rows = f"SELECT rowid >> {shift} AS content FROM {table} WHERE {table} MATCH ? LIMIT ?"
        answer = self._reader.query(f"SELECT json_group_array(content) FROM ({rows})", every, most_rows or -1)
        contents = json.loads(answer[0][0]) if answer else []
        return None if len(contents) == most_rows else set(contents)


def _letters(part: Requirement) -> int:
    """The more it has, the more it is likely to narrow."""
    return 4 if isinstance(part, Group) else len(part if isinstance(part, str) else "".join(part.words))
