"""Replaces text that was matched in the masked view, leaving every other byte as it was."""

import difflib
import os
import re
from bisect import bisect_left

from policies.base.text import quoted
from policies.refusal import Code, Refusal
from policies.rules.masking import MASK, Span
from repos.checkout.document import SECRET, Document

_MAX_COMPARED_LINES = 20_000
_HINT_LINES = 12


def replace_text(document: Document, old: str, new: str, *, everywhere: bool) -> tuple[bytes, list[Span]]:
    """The file's new bytes, and where its secrets now lie in the decoded text."""
    if "\r\n" in old:
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    view = document.searchable
    touches_secret = SECRET in old or (MASK in old and old not in view)
    if new.count(MASK) > old.count(MASK) or (document.secrets and touches_secret):
        raise masked_text_refusal(document.path)
    starts = _occurrences(document, old, everywhere)
    # Only the part that differs is written, so the line ends and odd bytes around it survive.
    same_start = len(os.path.commonprefix([old, new]))
    same_end = len(os.path.commonprefix([old[same_start:][::-1], new[same_start:][::-1]]))
    offsets, middle = _Offsets(document), new[same_start : len(new) - same_end]
    cuts = [(offsets.raw(start + same_start), offsets.raw(start + len(old) - same_end)) for start in starts]
    text, secrets = _splice(document, cuts, middle)
    return encode_like(document, text), secrets


def rewrite(document: Document, content: str) -> bytes:
    """New content in the file's own encoding and line ends."""
    if document.secrets or content.count(MASK) > document.text.count(MASK):
        raise masked_text_refusal(document.path)
    raw = document.raw_text
    content = _with_ending(content, "\r\n" if 2 * raw.count("\r\n") > raw.count("\n") else "\n")
    return encode_like(document, content.removeprefix("\ufeff") if document.encoding.mark else content)


def encode_like(document: Document, text: str) -> bytes:
    try:
        return document.encoding.encode(text)
    except UnicodeEncodeError as error:
        problem = f"{quoted(document.path)} is {document.encoding.label}, which has no {text[error.start]!a}."
        raise Refusal(Code.INVALID_ARGUMENT, f"{problem} Use an escape or another character.") from None


def masked_text_refusal(path: str) -> Refusal:
    problem = f"This change to {quoted(path)} would write, overwrite or uncover a masked secret."
    return Refusal(Code.FORBIDDEN, f"{problem} Use edit_file on the text around it, and leave the secret to the owner.")


class _Offsets:
    """From a place in the searchable view to the same place in the decoded file."""

    def __init__(self, document: Document) -> None:
        folded = sorted([*document.secrets, *(found.span() for found in re.finditer("\r\n", document.raw_text))])
        self._places: list[int] = []
        self._lost = [0]
        for start, end in folded:
            self._places.append(start - self._lost[-1])
            self._lost.append(self._lost[-1] + end - start - 1)

    def raw(self, place: int) -> int:
        return place + self._lost[bisect_left(self._places, place)]


def _splice(document: Document, cuts: list[Span], middle: str) -> tuple[str, list[Span]]:
    raw, pieces, position = document.raw_text, [], 0
    growth = [0]
    for start, end in cuts:
        pieces += [raw[position:start], _with_ending(middle, _ending_near(raw, start) if "\n" in middle else "\n")]
        growth.append(growth[-1] + len(pieces[-1]) - (end - start))
        position = end
    ends = [end for _, end in cuts]
    shifts = [growth[bisect_left(ends, start + 1)] for start, _ in document.secrets]
    secrets = [(start + shift, end + shift) for (start, end), shift in zip(document.secrets, shifts, strict=True)]
    return "".join([*pieces, raw[position:]]), secrets


def _ending_near(raw: str, place: int) -> str:
    end = raw.find("\n", place)
    end = raw.rfind("\n") if end == -1 else end
    return "\r\n" if end > 0 and raw[end - 1] == "\r" else "\n"


def _with_ending(text: str, ending: str) -> str:
    return text if ending == "\n" else text.replace("\r\n", "\n").replace("\n", ending)


def _occurrences(document: Document, old: str, everywhere: bool) -> list[int]:
    view, starts = document.searchable, list[int]()
    found = view.find(old)
    while found != -1 and (everywhere or len(starts) <= 20):
        starts.append(found)
        found = view.find(old, found + (len(old) if everywhere else 1))
    if not starts:
        raise Refusal(Code.NO_MATCH, _no_match(document, old), paths=(document.path,))
    if len(starts) > 1 and not everywhere:
        lines = ", ".join(dict.fromkeys(str(view.count("\n", 0, start) + 1) for start in starts[:20]))
        lines += ", …" * (len(starts) > 20)
        problem = f"old_text occurs more than once in {quoted(document.path)}, at lines {lines}."
        raise Refusal(Code.AMBIGUOUS_MATCH, f"{problem} Include more of the text around it, or set replace_all.")
    return starts


def _no_match(document: Document, old: str) -> str:
    problem = f"old_text is not in {quoted(document.path)}."
    wanted = [line.strip()[:200] for line in old.split("\n")[:200]]
    anchor = max(wanted, key=len)
    stripped = [line.strip()[:200] for line in document.lines[:_MAX_COMPARED_LINES]]
    holding = next((line for line in stripped if anchor and anchor in line), None)
    nearest = [holding] if holding else difflib.get_close_matches(anchor, set(stripped), n=1, cutoff=0.4)
    if not nearest:
        return f"{problem} Read the file again, and copy the text exactly."
    centre = stripped.index(nearest[0])
    first = max(centre - min(wanted.index(anchor), _HINT_LINES // 2), 0)
    shown = document.lines[first : first + min(len(wanted), _HINT_LINES)]
    numbered = "\n".join(f"{number}\t{line[:300]}" for number, line in enumerate(shown, first + 1))
    return f"{problem} Copy it exactly, spaces included. The nearest text:\n{numbered}"
