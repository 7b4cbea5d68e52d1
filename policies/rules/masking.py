"""Finds well-known credential formats in text. Masking keeps every line end, so line numbers hold."""

import re
from collections.abc import Iterator, Sequence

import re2

from policies.rules.patterns import re2_options

MASK = "[secret masked]"

Span = tuple[int, int]

# What this server hands out: access, refresh and link tokens, grants and workspace tokens.
_OWN_TOKEN = r"(rmcp_[a-z]{1,2}_[A-Za-z0-9_-]{24,})"

# The one group in each format is the secret.
_FORMATS = (
    _OWN_TOKEN,
    r"\b((?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16})\b",
    r"(?i:aws_?secret_?(?:access_?)?key|secret_?access_?key)[\"']?[ \t]*[:=][ \t]*[\"']?([A-Za-z0-9/+]{40,})",
    r"(?i:aws_?session_?token)[\"']?[ \t]*[:=][ \t]*[\"']?([A-Za-z0-9/+=]{60,})",
    r"(AIza[A-Za-z0-9_-]{35,})",
    r"\b(ya29\.[A-Za-z0-9_.-]{30,})",
    r"(GOCSPX-[A-Za-z0-9_-]{24,})",
    r"(?:AccountKey|SharedAccessKey)=([A-Za-z0-9/+]{40,}={0,2})",
    r"\b(do[opr]_v1_[a-f0-9]{64})",
    r"\b(hv[sb]\.[A-Za-z0-9_-]{24,})",
    r"(gh[pousr]_[A-Za-z0-9]{30,})",
    r"(github_pat_[A-Za-z0-9_]{30,})",
    r"(gl(?:pat|dt|rt|ptt|cbt|oas|soat)-[A-Za-z0-9_-]{20,}(?:\.[a-z0-9]{2}\.[a-z0-9]{9})?)",
    r"\b(AT(?:ATT|CTT|BB)[A-Za-z0-9_=-]{28,})",
    r"\b(npm_[A-Za-z0-9]{36,})",
    r"(pypi-AgE[A-Za-z0-9_-]{50,})",
    r"\b(hf_[A-Za-z0-9]{34,})",
    r"(xox[abeoprs]-[A-Za-z0-9-]{10,}|xapp-\d-[A-Za-z0-9-]{10,})",
    r"hooks\.slack\.com/(?:services|workflows|triggers)/([A-Za-z0-9/]{20,})",
    r"discord(?:app)?\.com/api/webhooks/\d+/([A-Za-z0-9_-]{30,})",
    r"(\d{8,10}:AA[A-Za-z0-9_-]{32,})",
    r"\b(sk-(?:ant|proj|svcacct|admin|or)-[A-Za-z0-9_-]{20,}|sk-[A-Za-z0-9]{32,})",
    r"([sr]k_(?:live|test)_[A-Za-z0-9]{16,}|whsec_[A-Za-z0-9/+=]{24,})",
    r"(sq0(?:atp|csp)-[A-Za-z0-9_-]{22,})",
    r"(shp(?:at|ca|pa|ss)_[a-fA-F0-9]{32})",
    r"\b(SG\.[A-Za-z0-9_-]{20,}\.[A-Za-z0-9_-]{40,})",
    r"\b(eyJ[A-Za-z0-9_-]{10,}\.eyJ[A-Za-z0-9_-]{10,}\.[A-Za-z0-9_-]{16,})",
    r"(AGE-SECRET-KEY-1[A-Z0-9]{50,})",
)
_URL_PASSWORD = r"[A-Za-z0-9]://[^\s/:\"'<>]*:([^\s/\"'<>]+)@"
_KEY_EDGE = r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"

_SUSPECT = re2.compile("|".join((*_FORMATS, _URL_PASSWORD, _KEY_EDGE)).encode(), re2_options(never_capture=True))
_TOKENS = re2.compile("|".join(_FORMATS), re2_options())
_URL_PASSWORDS = re2.compile(_URL_PASSWORD, re2_options())
_KEY_EDGES = re.compile(_KEY_EDGE)

_PLACEHOLDER = re.compile(r"\$?\{\{?[\w.\[\]()]+\}\}?|\$[A-Z_][A-Z0-9_]*|%(\(\w+\))?s|\{\}")
# A host and its port, with some later @ on the line.
_LOOPBACK = re.compile(r"://(?:localhost|127\.0\.0\.1):")
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/]{16}")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]{40}|^\W*([A-Za-z0-9+/=]*|(Proc-Type|DEK-Info|Version|Comment):.*)(\\n)?\W*$")
_LINE = re.compile(r"[^\r\n]+")
_MAX_KEY_CHARS = 32_768


def secret_spans(text: str) -> list[Span]:
    """Where the secrets are: in order, apart from each other, and each within one line."""
    if not _SUSPECT.search(text.encode(errors="replace")):
        return []
    text = text.encode(errors="replace").decode()
    spans = [found.span(found.lastindex) for found in _TOKENS.finditer(text)]
    spans += [found.span(1) for found in _URL_PASSWORDS.finditer(text) if _is_password(found[0], found[1])]
    spans += [
        line.span() for start, end in _merged(list(_key_blocks(text))) for line in _LINE.finditer(text, start, end)
    ]
    return _merged(spans)


def replace_spans(text: str, spans: Sequence[Span], replacement: str = MASK) -> str:
    pieces, position = [], 0
    for start, end in spans:
        pieces += [text[position:start], replacement]
        position = end
    return "".join([*pieces, text[position:]])


def mask(text: str) -> str:
    return replace_spans(text, secret_spans(text))


def _is_password(url: str, password: str) -> bool:
    return not (_PLACEHOLDER.fullmatch(password) or _LOOPBACK.match(url, 1))


def _key_blocks(text: str) -> Iterator[Span]:
    """Whole keys, and halves of keys whose other end was cut off. A bare header in code is no key."""
    edges = list(_KEY_EDGES.finditer(text))
    for number, edge in enumerate(edges):
        previous = edges[number - 1] if number else None
        following = edges[number + 1] if number + 1 < len(edges) else None
        if edge[1] == "END":
            floor = max(previous.end() if previous else 0, edge.start() - _MAX_KEY_CHARS)
            start, end = edge.start() - _key_extent(text[floor : edge.start()].split("\n")[::-1]), edge.end()
        elif following and following[1] == "END" and following.start() - edge.end() <= _MAX_KEY_CHARS:
            start, end = edge.start(), following.end()
        else:
            ceiling = min(following.start() if following else len(text), edge.end() + _MAX_KEY_CHARS)
            start, end = edge.start(), edge.end() + _key_extent(text[edge.end() : ceiling].split("\n"))
        if _KEY_MATERIAL.search(text, start, end):
            yield start, end


def _key_extent(lines: list[str]) -> int:
    """How many characters, from the first of these lines on, look like the body of a key."""
    extent = 0
    for line in lines:
        if len(line) > 200 and not _KEY_MATERIAL.search(line):
            break
        if len(line) <= 200 and not _KEY_LINE.search(line):
            break
        extent += len(line) + 1
    return max(extent - 1, 0)


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
