"""Hypothesis strategies for patterns and file contents, aimed at edge cases of encoding, line ends, case and secrets."""

from hypothesis import strategies as st

from tests.support.checkouts import FORGE_TOKEN

# With this many files, a search uses the index or ripgrep instead of just reading them all.
FILLER = {f"filler/{number}.txt": "0\n" for number in range(70)}

_WORDS = [
    "abc",
    "ab",
    "kiss",
    "KISS",
    "\u212aiss",
    "café",
    "CAFÉ",
    "x_y",
    "foo.bar",
    " ",
    " abc ",
    " kiss ",
    " ab=",
    "=",
    "€",
]
_ATOMS = [*_WORDS, ".", r"\w", r"\s", r"\S", r"\.", "[a-c]", "[^a]", "[é=]", r"\pL", "(abc|kiss)", "(?i:abc)", "(ab|)"]
# Repeating an option makes it more frequent.
_QUANTIFIERS = ["", "", "", "", "*", "+", "?", "{2}", "{1,2}", "{,2}"]
_CODECS = ["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
_TRAILING_BYTES = [b"", b"", b"\xff"]


def _encode(text, codec, trailing_bytes):
    return text.encode(codec, "replace") + trailing_bytes


_pieces = st.tuples(st.sampled_from(_ATOMS), st.sampled_from(_QUANTIFIERS))
_special_tokens = st.sampled_from(["^", "$", r"\b", "|", "(?i)", r"\x61", r"\Qa.\E"])
_tokens = _pieces.map("".join) | _pieces.map("".join) | _special_tokens
expressions = st.lists(_tokens, min_size=1, max_size=4).map("".join)

_texts = st.lists(st.sampled_from([*_WORDS, "\n", "\r\n", f" {FORGE_TOKEN} "]), max_size=10).map("".join)
contents = st.builds(_encode, _texts, st.sampled_from(_CODECS), st.sampled_from(_TRAILING_BYTES))
