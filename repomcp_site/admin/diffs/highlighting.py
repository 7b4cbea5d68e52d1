"""Turns lines of source into HTML: coloured by their syntax, and with their changed words marked."""

import re
import time
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, lru_cache
from html import escape
from itertools import accumulate, pairwise
from pathlib import PurePosixPath

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType

# A start and an end offset in a line.
Span = tuple[int, int]
# A CSS class, and the text that has it.
Token = tuple[str, str]

# A lexer's patterns can be very slow on a long line, so such a line stays plain.
_MAX_LINE_CHARS = 500
# After this long, the remaining lines stay plain.
_MAX_SECONDS = 1.0
# A removed line is compared with this many added ones, to find the one that replaced it.
_CANDIDATES = 6
_MIN_SIMILARITY = 0.5
_WORD = re.compile(r"\w+|\s+|.")
# The first that matches is used.
_CLASSES = (
    (Comment.Preproc, "keyword"),
    (Comment, "comment"),
    (String, "string"),
    (Number, "constant"),
    (Keyword.Constant, "constant"),
    (Keyword, "keyword"),
    (Operator.Word, "keyword"),
    (Name.Function, "name"),
    (Name.Class, "name"),
    (Name.Decorator, "name"),
    (Name.Tag, "tag"),
    (Name.Attribute, "constant"),
    (Name.Builtin, "constant"),
    (Generic.Heading, "constant"),
    (Generic.Subheading, "constant"),
)


def tokenize(path: str, lines: Sequence[str]) -> list[list[Token]]:
    """Returns each line's tokens. Whatever the lexer does, a line's tokens add up to exactly that line."""
    lexed = _lex(path, [line if len(line) <= _MAX_LINE_CHARS else "" for line in lines])
    result = []
    for line in lines:
        tokens = next(lexed, [])
        result.append(tokens if "".join(text for _, text in tokens) == line else [("", line)])
    return result


def changed_words(removed: Sequence[str], added: Sequence[str]) -> tuple[list[list[Span]], list[list[Span]]]:
    """Returns the spans to mark in each removed and each added line. A line that is like no other gets none."""
    old_spans: list[list[Span]] = [[] for _ in removed]
    new_spans: list[list[Span]] = [[] for _ in added]
    first_free = 0
    for old_index, line in enumerate(removed):
        candidates = range(first_free, min(first_free + _CANDIDATES, len(added)))
        for new_index in candidates:
            if spans := _differences(line, added[new_index]):
                old_spans[old_index], new_spans[new_index] = spans
                first_free = new_index + 1
                break
    return old_spans, new_spans


def line_html(tokens: Sequence[Token], marked: Sequence[Span] = ()) -> str:
    """Returns the line, escaped."""
    length = sum(len(text) for _, text in tokens)
    edges = [0, *(edge for span in marked for edge in span), length]
    pieces = (_tokens_html(tokens, start, end) for start, end in pairwise(edges))
    return "".join(f"<mark>{piece}</mark>" if index % 2 else piece for index, piece in enumerate(pieces))


def _tokens_html(tokens: Sequence[Token], start: int, end: int) -> str:
    html = []
    position = 0
    for css_class, text in tokens:
        if part := escape(text[max(start - position, 0) : max(end - position, 0)]):
            html.append(f'<span class="t-{css_class}">{part}</span>' if css_class else part)
        position += len(text)
    return "".join(html)


def _differences(old: str, new: str) -> tuple[list[Span], list[Span]] | None:
    """Returns where two lines differ, or None if they have too little in common."""
    if max(len(old), len(new)) > _MAX_LINE_CHARS:
        return None
    old_words = _WORD.findall(old)
    new_words = _WORD.findall(new)
    old_offsets = [0, *accumulate(map(len, old_words))]
    new_offsets = [0, *accumulate(map(len, new_words))]
    old_spans: list[Span] = []
    new_spans: list[Span] = []
    shared = 0
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, old_words, new_words).get_opcodes():
        if kind == "equal":
            shared += len("".join(old_words[old_start:old_end]).strip())
        else:
            _add_span(old_spans, old, old_offsets[old_start], old_offsets[old_end])
            _add_span(new_spans, new, new_offsets[new_start], new_offsets[new_end])
    is_similar = 2 * shared >= _MIN_SIMILARITY * (len(old.strip()) + len(new.strip()))
    only_adds_or_removes = shared > 0 and not (old_spans and new_spans)
    return (old_spans, new_spans) if is_similar or only_adds_or_removes else None


def _add_span(spans: list[Span], line: str, start: int, end: int) -> None:
    """Joins the span to the last one if only whitespace lies between them."""
    if start == end:
        return
    if spans and not line[spans[-1][1] : start].strip():
        start, _ = spans.pop()
    spans.append((start, end))


def _lex(path: str, lines: Sequence[str]) -> Iterator[list[Token]]:
    name = PurePosixPath(path)
    # Finding a lexer is slow, so files with the same suffix share one search.
    lexer_class = _lexer_for(f"file{name.suffix}" if name.suffix not in ("", ".txt") else name.name)
    if lexer_class is None:
        return
    deadline = time.monotonic() + _MAX_SECONDS
    line: list[Token] = []
    for _, kind, value in lexer_class().get_tokens_unprocessed("\n".join(lines) + "\n"):
        *ended, rest = value.split("\n")
        for text in ended:
            yield [*line, (_css_class(kind), text)]
            line = []
        line.append((_css_class(kind), rest))
        if time.monotonic() > deadline:
            return


@lru_cache(maxsize=256)
def _lexer_for(name: str) -> type[Lexer] | None:
    lexer_class: type[Lexer] | None = find_lexer_class_for_filename(name)
    return lexer_class


@cache
def _css_class(kind: _TokenType) -> str:
    return next((css_class for family, css_class in _CLASSES if kind in family), "")
