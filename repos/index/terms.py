"""Splits code and questions into the same terms: whole names, and the stems of their parts."""

import re
import string
from collections import Counter
from functools import lru_cache

from Stemmer import Stemmer

_ONLY_WORDS = bytes(byte if chr(byte) in f"{string.ascii_letters}{string.digits}_" else 32 for byte in range(256))
_PART = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]+")
_ENGLISH = Stemmer("english", 0)
# In code a printer and printing are one subject, which an English stemmer keeps apart.
_LEFT_ENDING = re.compile(r"(?<=\w{3})(?:er|or|e|i)$")
_MAX_NAME = 60
_UNDERSCORE, _LAST_DIGIT = b"_9"
_PIECES_KEPT = 1 << 17
_STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be because been before being but by can could did do does for
    from had has have he here how i if in into is it its just me more my no not now of on one only or other our out
    over same self should so some such than that the their them then there these they this those to too up us very
    was we were what when where which while who why will with would you your""".split()  # noqa: SIM905
)


def words(text: bytes) -> list[bytes]:
    return text.translate(_ONLY_WORDS).split()


def count_terms(counted_words: Counter[bytes]) -> dict[str, int]:
    """Pieces between underscores repeat far more than words do, so they are what is analysed and remembered."""
    counts: dict[str, int] = {}
    get, pieces = counts.get, _pieces
    for word, count in counted_words.items():
        if _UNDERSCORE in word:
            for piece in word.split(b"_"):
                for term in pieces[piece]:
                    counts[term] = get(term, 0) + count
            if len(word) <= _MAX_NAME and _UNDERSCORE in word.strip(b"_"):
                whole = word.replace(b"_", b"").lower().decode()
                counts[whole] = get(whole, 0) + count
        elif word[0] > _LAST_DIGIT:
            for term in pieces[word]:
                counts[term] = get(term, 0) + count
    return counts


def terms_in(text: str) -> dict[str, int]:
    """For one name, its whole comes last."""
    return count_terms(Counter(words(text.encode(errors="replace"))))


def parts_of_name(name: str) -> list[str]:
    return _PART.findall(name)


class _Pieces(dict[bytes, tuple[str, ...]]):
    """Lighter than an lru_cache, which a large build feels."""

    def __missing__(self, piece: bytes) -> tuple[str, ...]:
        if len(self) > _PIECES_KEPT:
            self.clear()
        return self.setdefault(piece, _terms_of_piece(piece))


_pieces = _Pieces()


def _terms_of_piece(piece: bytes) -> tuple[str, ...]:
    if len(piece) > _MAX_NAME or not piece[:1].isalpha():
        return ()
    name = piece.decode()
    parts = [part.lower() for part in parts_of_name(name)]
    stems = [_stem(part) for part in parts if len(part) > 1 and part not in _STOP_WORDS]
    return (*stems, name.lower()) if len(parts) > 1 or not name.isalpha() else tuple(stems)


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    stem = _LEFT_ENDING.sub("", _ENGLISH.stemWord(word))
    return stem[:-1] if len(stem) > 3 and stem[-1] == stem[-2] else stem
