"""Splits code and questions into the same terms: whole names, and the stems of their parts."""

import re
from collections import Counter
from functools import lru_cache

_WORD_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
_ONLY_WORDS = bytes(byte if byte in _WORD_BYTES else 32 for byte in range(256))
_PART = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]+")
_ENDINGS = re.compile(r"(?<=\w{3})(?:ations?|ings?|ers?|ors?|ed|ies|es|e|y|(?<![su])s)$")
_LONGEST_ENDING = 10
_MAX_NAME = 60
_STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be because been before being but by can could did do does for
    from had has have he here how i if in into is it its just me more my no not now of on one only or other our out
    over same self should so some such than that the their them then there these they this those to too up us very
    was we were what when where which while who why will with would you your""".split()  # noqa: SIM905
)


def words(text: bytes) -> list[bytes]:
    return text.translate(_ONLY_WORDS).split()


@lru_cache(maxsize=1 << 16)
def terms_of_word(word: bytes) -> tuple[str, ...]:
    if len(word) > _MAX_NAME or word[:1].isdigit():
        return ()
    stems, parts = list[str](), 0
    for piece in word.split(b"_"):
        found, count = _terms_of_piece(piece)
        stems += found
        parts += count
    if parts > 1 or (parts and not word.strip(b"_").isalpha()):
        whole = word.replace(b"_", b"").lower().decode()
        stems.append(whole[:-_LONGEST_ENDING] + _stem(whole[-_LONGEST_ENDING:]))
    return tuple(stems)


@lru_cache(maxsize=1 << 17)
def _terms_of_piece(piece: bytes) -> tuple[list[str], int]:
    """Its stems, and how many parts it has."""
    parts = [part.lower() for part in _PART.findall(piece.decode())]
    return [_stem(part) for part in parts if len(part) > 1 and part not in _STOP_WORDS], len(parts)


def count_terms(counted_words: Counter[bytes]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for word, count in counted_words.items():
        for term in terms_of_word(word):
            counts[term] = counts.get(term, 0) + count
    return counts


def terms_in(text: str) -> dict[str, int]:
    return count_terms(Counter(words(text.encode(errors="replace"))))


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    stem = _ENDINGS.sub("", word, count=1)
    return stem[:-1] if len(stem) > 3 and stem[-1] == stem[-2] else stem
