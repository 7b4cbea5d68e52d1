"""Describes a batch for the result of a call."""

from collections.abc import Iterator, Sequence
from typing import Any

from repos.checkout import Checkout
from repos.checkout.patches import Patch, compare
from repos.edits.steps import Step


def summarize(checkout: Checkout, steps: Sequence[Step]) -> dict[str, Any]:
    """Returns each file's new hash, and a diff that is cut at half a page."""
    files = [{"path": step.path, "sha256": step.after.sha256 if step.after else None} for step in steps]
    bytes_left = checkout.rules.limits.page_bytes // 2
    lines = []
    for line in _diff_lines(checkout, steps):
        bytes_left -= len(line.encode()) + 1
        if bytes_left < 0:
            lines.append("-- the diff is cut here; git_diff shows all of it")
            break
        lines.append(line)
    return {"files": files, "diff": "\n".join(lines)}


def patch_of(checkout: Checkout, step: Step) -> Patch:
    old, new = (checkout.document(step.path, side.data) if side else None for side in (step.before, step.after))
    return compare(old, new)


def _diff_lines(checkout: Checkout, steps: Sequence[Step]) -> Iterator[str]:
    moves = _find_moves(steps)
    moved_away = set(moves.values())
    for step in steps:
        if step.path in moves:
            yield f"rename from {moves[step.path]}\nrename to {step.path}"
        elif step.path not in moved_away:
            patch = patch_of(checkout, step)
            yield f"--- a/{step.path}" if step.before else "--- /dev/null"
            yield f"+++ b/{step.path}" if step.after else "+++ /dev/null"
            yield from patch.lines or [f"({patch.note or 'no text changed'})"]


def _find_moves(steps: Sequence[Step]) -> dict[str, str]:
    """Returns the old path of each created file whose content is that of a deleted one."""
    deleted = {step.before.sha256: step.path for step in steps if step.before and not step.after}
    moves = {}
    for step in steps:
        if step.after and not step.before and step.after.sha256 in deleted:
            moves[step.path] = deleted.pop(step.after.sha256)
    return moves
