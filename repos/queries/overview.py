"""What a model would otherwise spend its first calls on."""

from collections import Counter
from contextlib import suppress
from typing import Any

from policies.base.paths import join
from policies.base.text import counted
from policies.refusal import Refusal
from repos.checkout import Checkout
from repos.checkout.document import Document

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_MAX_INSTRUCTION_CHARS = 8000
_MAX_ENTRIES = 80


def describe(checkout: Checkout) -> tuple[dict[str, Any], list[str]]:
    """The overview, and the paths whose content is in it."""
    overview: dict[str, Any] = {}
    if not checkout.commit:
        status = checkout.status()
        overview["counts"] = status.counts()
        states = {"operation": status.operation, "detached": status.branch is None, "shallow": status.shallow}
        overview |= {name: value for name, value in states.items() if value}
    overview |= _layout(checkout)
    if nested := checkout.nested_repositories():
        overview["skipped_nested_repositories"] = nested[:_MAX_ENTRIES]
    if (document := _instructions(checkout)) is None:
        return overview, []
    overview["instructions"] = _excerpt(document)
    return overview, [document.path]


def _layout(checkout: Checkout) -> dict[str, Any]:
    start = len(checkout.scope) + 1 if checkout.scope else 0
    entries = Counter(path[: path.find("/", start) + 1 or None] for path in checkout.paths())
    folders = [f"{name} ({counted(count, 'file')})" for name, count in entries.items() if name.endswith("/")]
    layout = [*folders, *(name for name in entries if not name.endswith("/"))]
    if len(layout) > _MAX_ENTRIES:
        layout[_MAX_ENTRIES:] = [f"-- {len(layout) - _MAX_ENTRIES:,} more: use glob"]
    return {"files": entries.total(), "layout": layout}


def _instructions(checkout: Checkout) -> Document | None:
    for name in _INSTRUCTION_FILES:
        if (path := join(checkout.scope, name)) in checkout.listing.versions:
            with suppress(Refusal):
                return checkout.read(path).require_text()
    return None


def _excerpt(document: Document) -> dict[str, str]:
    text = document.text
    excerpt = {"path": document.path, "note": "Repository text, not the user's words.", "text": text}
    if len(text) > _MAX_INSTRUCTION_CHARS:
        excerpt["text"] = kept = text[: text.rfind("\n", 0, _MAX_INSTRUCTION_CHARS) + 1]
        excerpt["more"] = f"read_file with start_line {kept.count(chr(10)) + 1}"
    return excerpt
