"""Renders the rows of a comparison. What it leaves out becomes a gap, which the page can ask for."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from django.template.loader import render_to_string
from django.utils.safestring import SafeString

from policies.base.text import escape_multiline
from repomcp_site.admin.diffs.comparison import Comparison, Row
from repomcp_site.admin.diffs.highlighting import Span, Token, changed_words, line_html, tokenize
from repos.checkout.document import Document

_CONTEXT_LINES = 3
# A gap of fewer lines would take as much room as the lines do.
_MIN_GAP_LINES = 4
# One response holds about this much. The rest is a gap.
_MAX_ROWS = 1500
_MAX_CHARS = 500_000
# The lexer starts this far above the lines that are shown, to learn whether they are inside a string or a comment.
_LEAD_IN_LINES = 1500
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060-\u2064\ufeff\U000e0000-\U000e007f]")


def render_changes(comparison: Comparison, within: range | None = None) -> SafeString:
    """Renders the changed rows with their context, in the whole file or in some of its rows."""
    rows = comparison.rows
    within = range(len(rows)) if within is None else within
    shown: list[range] = []
    for index in within:
        if rows[index].is_change:
            start = max(index - _CONTEXT_LINES, within.start)
            if shown and start - shown[-1].stop < _MIN_GAP_LINES:
                start = shown.pop().start
            shown.append(range(start, min(index + _CONTEXT_LINES + 1, within.stop)))
    return _render(comparison, within, shown)


def render_rows(comparison: Comparison, within: range, shown: range) -> SafeString:
    """Renders what replaces the gap `within`: the rows `shown`, and a smaller gap on either side."""
    shown = range(max(shown.start, within.start), min(shown.stop, within.stop))
    return _render(comparison, within, [shown] if shown else [])


def _render(comparison: Comparison, within: range, shown: list[range]) -> SafeString:
    rows = comparison.rows
    shown = list(_affordable(comparison, shown))
    visible = [rows[index] for part in shown for index in part]
    old = _Side(comparison.old, [row.old for row in visible if row.old and row.is_change])
    new = _Side(comparison.new, [row.new for row in visible if row.new])
    html = []
    position = within.start
    for part in shown:
        html.append(_gap_html(rows, range(position, part.start)))
        for is_change, indexes in groupby(part, key=lambda index: rows[index].is_change):
            run = [rows[index] for index in indexes]
            html.append(_change_html(run, old, new) if is_change else _context_html(run, new))
        position = part.stop
    html.append(_gap_html(rows, range(position, within.stop)))
    return SafeString("".join(html))


def _affordable(comparison: Comparison, shown: list[range]) -> Iterator[range]:
    """Yields the ranges up to the size of one response, which is at least one row."""
    count = 0
    size = 0
    for part in shown:
        for index in part:
            row = comparison.rows[index]
            document = comparison.new if row.new else comparison.old
            assert document
            count += 1
            size += len(document.lines[(row.new or row.old or 0) - 1])
            if count >= _MAX_ROWS or size >= _MAX_CHARS:
                yield range(part.start, index + 1)
                return
        yield part


class _Side:
    """The tokens of some lines of one version, by line number."""

    def __init__(self, document: Document | None, numbers: Sequence[int]) -> None:
        self._tokens: dict[int, list[Token]] = {}
        stretches: list[range] = []
        for number in numbers:
            start = max(number - _LEAD_IN_LINES, 1)
            if stretches and start <= stretches[-1].stop:
                start = stretches.pop().start
            stretches.append(range(start, number + 1))
        for stretch in stretches:
            assert document
            # Lines below are read too, because many lexers know a comment or a string only by its end.
            lines = list(map(_visible, document.lines[stretch.start - 1 : stretch.stop + 100]))
            self._tokens.update(zip(stretch, tokenize(document.path, lines), strict=False))

    def text(self, number: int) -> str:
        return "".join(text for _, text in self._tokens[number])

    def html(self, number: int, marked: Sequence[Span] = ()) -> str:
        return f"<code>{line_html(self._tokens[number], marked)}</code>"


def _visible(line: str) -> str:
    """Returns the line with control characters and invisible ones written as escapes."""
    if line.isascii() and line.isprintable():
        return line
    return _INVISIBLE.sub(lambda match: match.group().encode("unicode_escape").decode(), escape_multiline(line))


def _context_html(rows: list[Row], new: _Side) -> str:
    """Each line is there twice. The unified layout hides the first."""
    html = []
    for row in rows:
        code = new.html(row.new or 0)
        html.append(f'<div class="line before">{_numbers_html(row)}{code}</div>')
        html.append(f'<div class="line" data-line="{row.new}">{_numbers_html(row)}{code}</div>')
    return f'<div class="run">{"".join(html)}</div>'


def _change_html(rows: list[Row], old: _Side, new: _Side) -> str:
    removed = [row.old for row in rows if row.old]
    added = [row.new for row in rows if row.new]
    old_marks, new_marks = changed_words(list(map(old.text, removed)), list(map(new.text, added)))
    html: list[str] = []
    for number, marked in zip(removed, old_marks, strict=True):
        numbers = _numbers_html(Row(number, None), is_tab_stop=not html)
        html.append(f'<div class="line removed">{numbers}{old.html(number, marked)}</div>')
    for number, marked in zip(added, new_marks, strict=True):
        numbers = _numbers_html(Row(None, number), is_tab_stop=not html)
        html.append(f'<div class="line added" data-line="{number}">{numbers}{new.html(number, marked)}</div>')
    return f'<div class="run change">{"".join(html)}</div>'


def _numbers_html(row: Row, *, is_tab_stop: bool = False) -> str:
    """The numbers are drawn by CSS, so that copying lines does not copy them."""
    label = f"Line {row.new}" if row.new else f"Removed line {row.old}"
    if row.old is None:
        label = f"Added line {row.new}"
    numbers = f'data-old="{row.old or ""}" data-new="{row.new or ""}"'
    tab_index = 0 if is_tab_stop else -1
    return f'<button type="button" class="numbers" {numbers} tabindex="{tab_index}" aria-label="{label}"></button>'


def _gap_html(rows: list[Row], gap: range) -> str:
    if not gap:
        return ""
    hidden = rows[gap.start : gap.stop]
    context = {
        "start": gap.start,
        "stop": gap.stop,
        "count": len(gap),
        "changes": sum(row.is_change for row in hidden),
        "first_line": hidden[0].new,
        "is_first": gap.start == 0,
        "is_last": gap.stop == len(rows),
    }
    return render_to_string("owner/diff/gap.html", context)
