"""Third-party text from a forge, cut down to what tells, masked, and filtered by the policy."""

import re

from policies.base.paths import is_valid
from policies.base.text import many_lines
from policies.rules.masking import mask
from repos.checkout import Checkout

_NOISE = re.compile(
    r"\x1b\[[0-9;?]*[A-Za-z]|^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?|section_(?:start|end):\d+:\S*\r", re.MULTILINE
)
_TELLS = re.compile(r"(?i)\b(error|failed|failure|fatal|panic|exception|traceback|assert\w*)\b|^E  |^not ok|^FAIL")
_PATH = re.compile(r"[\w.@+~/-]*[./][\w.@+~/-]*\w")
_LOG_CHARS = 2_000_000
_LOG_LINES = 60
_WITHHELD = "[line withheld: it names a file that the policy hides]"


def telling_part(checkout: Checkout, log: str) -> list[str]:
    """The last lines that speak of a failure, with their surroundings; else simply the last."""
    lines = many_lines(mask(_NOISE.sub("", log[-_LOG_CHARS:]))).rstrip("\n").split("\n")
    chosen: set[int] = set()
    for number in reversed(range(len(lines))):
        if len(chosen) < _LOG_LINES and _TELLS.search(lines[number][:500]):
            chosen.update(range(max(number - 3, 0), min(number + 3, len(lines))))
    shown = sorted(chosen) or list(range(len(lines)))[-_LOG_LINES // 2 :]
    return [f"{number + 1}\t{_vetted(checkout, lines[number][:500])}" for number in shown]


def comment_lines(checkout: Checkout, body: str) -> list[str]:
    lines = many_lines(mask(body)).split("\n")
    kept = [f"> {_vetted(checkout, line[:1000])}" for line in lines[:_LOG_LINES]]
    return [*kept, *([f"> [cut: {len(lines) - _LOG_LINES:,} more lines]"] if len(lines) > _LOG_LINES else [])]


def _vetted(checkout: Checkout, line: str) -> str:
    return _WITHHELD if any(_names_hidden_file(checkout, found) for found in _PATH.findall(line)) else line


def _names_hidden_file(checkout: Checkout, text: str) -> bool:
    """A runner has its own folders above the checkout, so any ending of the path may be ours."""
    parts = text.split("/")[-20:]
    endings = filter(is_valid, ("/".join(parts[start:]) for start in range(len(parts))))
    return any(path in checkout.tree.tracked() and not checkout.policy_allows(path) for path in endings)
