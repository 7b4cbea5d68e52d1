"""A batch as its result shows it."""

from collections.abc import Iterator, Sequence
from typing import Any

from repos.checkout import Checkout
from repos.checkout.patches import Patch, compare
from repos.edits.steps import Step


def summarize(checkout: Checkout, steps: Sequence[Step]) -> dict[str, Any]:
    files = [{"path": step.path, "sha256": step.after.sha256 if step.after else None} for step in steps]
    room, kept = checkout.rules.limits.page_bytes // 2, []
    for line in _diff_lines(checkout, steps):
        if (room := room - len(line.encode()) - 1) < 0:
            kept.append("-- the diff is cut here; git_diff shows all of it")
            break
        kept.append(line)
    return {"files": files, "diff": "\n".join(kept)}


def patch_of(checkout: Checkout, step: Step) -> Patch:
    old, new = (checkout.document(step.path, side.data) if side else None for side in (step.before, step.after))
    return compare(old, new)


def _diff_lines(checkout: Checkout, steps: Sequence[Step]) -> Iterator[str]:
    removed = {step.before.sha256: step for step in steps if step.before and not step.after}
    moves = {step.path: removed.pop(step.after.sha256) for step in steps if _adds_one_of(step, removed) and step.after}
    for step in steps:
        if step.path in moves:
            yield f"rename from {moves[step.path].path}\nrename to {step.path}"
        elif step not in moves.values():
            patch = patch_of(checkout, step)
            yield f"--- a/{step.path}" if step.before else "--- /dev/null"
            yield f"+++ b/{step.path}" if step.after else "+++ /dev/null"
            yield from patch.lines or [f"({patch.note or 'no text changed'})"]


def _adds_one_of(step: Step, removed: dict[str, Step]) -> bool:
    return step.before is None and step.after is not None and step.after.sha256 in removed
