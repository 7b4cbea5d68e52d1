"""Expressions and file contents that meet at the awkward places: encodings, line ends, case and secrets."""

from hypothesis import strategies as st

from tests.support.checkouts import FORGE_TOKEN

# Enough files for a search to narrow before it reads.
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
_PIECES = st.tuples(st.sampled_from(_ATOMS), st.sampled_from(["", "", "", "", "*", "+", "?", "{2}", "{1,2}", "{,2}"]))
_EDGES = st.sampled_from(["^", "$", r"\b", "|", "(?i)", r"\x61", r"\Qa.\E"])
expressions = st.lists(_PIECES.map("".join) | _PIECES.map("".join) | _EDGES, min_size=1, max_size=4).map("".join)

_texts = st.lists(st.sampled_from([*_WORDS, "\n", "\r\n", f" {FORGE_TOKEN} "]), max_size=10).map("".join)
_codecs = st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"])
contents = st.builds(
    lambda text, codec, tail: text.encode(codec, "replace") + tail,
    _texts,
    _codecs,
    st.sampled_from([b"", b"", b"\xff"]),
)
