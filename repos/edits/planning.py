"""Turns edit operations into steps, in memory and under the policy. Nothing here writes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from policies.base.paths import fold, is_within, join, nfc, parents
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from policies.rules import Verdict
from policies.rules.masking import MASK, Span
from repos.checkout import Checkout
from repos.edits.guards import require_nothing_revealed
from repos.edits.replacing import masked_text_refusal, replace_text, rewrite
from repos.edits.steps import Content, Step, read_content
from repos.system.handles import FileTooLarge, open_folder

MAX_CHANGES = 50
_FIELDS = {"edit": ("old_text", "new_text"), "write": ("content",), "move": ("to",), "delete": ()}


@dataclass(frozen=True)
class EditOperation:
    """One requested edit, write, move or delete. `op` decides which of the other fields are needed."""

    op: str
    path: str
    expected_sha256: str | None = None
    old_text: str | None = None
    new_text: str | None = None
    replace_all: bool = False
    content: str | None = None
    to: str | None = None


def plan_edits(checkout: Checkout, operations: Sequence[EditOperation]) -> list[Step]:
    """Returns the steps that the operations amount to. Raises a Refusal if any operation fails."""
    planner = _Planner(checkout)
    for number, operation in enumerate(operations, 1):
        try:
            planner.add(operation)
        except Refusal as refusal:
            if len(operations) > 1:
                refusal.message = f"Change {number} of {len(operations)} failed, so none was made. {refusal.message}"
            raise
    steps = planner.steps()
    require_nothing_revealed(checkout, steps)
    return steps


class _Planner:
    """Applies operations to an in-memory view of the checkout, so that each sees the result of those before it."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._limit = checkout.rules.limits.edit_file_bytes
        self._before: dict[str, Content | None] = {}
        self._after: dict[str, Content | None] = {}

    def steps(self) -> list[Step]:
        return [
            Step(path, self._before[path], after) for path, after in self._after.items() if after != self._before[path]
        ]

    def add(self, operation: EditOperation) -> None:
        path = self._checkout.parse(operation.path)
        _require_fields(operation)
        if operation.op == "write" and not operation.expected_sha256 and not self._after.get(path):
            if MASK in (operation.content or ""):
                raise masked_text_refusal(path)
            self._create(path, Content((operation.content or "").encode()))
            return
        current = self._existing(path, operation.expected_sha256)
        if operation.op == "move":
            self._move(path, self._checkout.parse(operation.to or ""), current)
        elif operation.op == "delete":
            self._after[path] = None
        else:
            self._put(path, Content(self._new_bytes(path, current, operation), current.mode))

    def _move(self, path: str, target: str, content: Content) -> None:
        if target != path and fold(target) == fold(path):
            remedy = "Move it to another name first, in a call of its own."
            raise Refusal(Code.CONFLICT, f"One move can't change only the letter case. {remedy}")
        self._create(target, content)
        self._after[path] = None

    def _new_bytes(self, path: str, current: Content, operation: EditOperation) -> bytes:
        document = self._checkout.document(path, current.data).require_text()
        if operation.op == "write":
            return rewrite(document, operation.content or "")
        old = operation.old_text or ""
        new = operation.new_text or ""
        if operation.replace_all and document.searchable.count(old) * (len(new) - len(old)) > self._limit:
            raise self._too_large(path)
        data, secrets = replace_text(document, old, new, everywhere=operation.replace_all)
        # Changing the text that marks a secret as one would let the next read show it.
        if secrets and not _all_masked(secrets, self._checkout.document(path, data).secrets):
            raise masked_text_refusal(path)
        return data

    def _existing(self, path: str, expected: str | None) -> Content:
        """Returns the content of a file that may be changed, after checking the expected hash."""
        touched = path in self._after
        current = self._after[path] if touched else self._load(path)
        if current is None:
            raise Refusal(Code.NOT_FOUND, f"An earlier change in this batch removed {quoted(path)}. Reorder them.")
        self._require(self._checkout.rules.write(path), f"change {quoted(path)}")
        if expected or not touched:
            # Later changes to one file may give the hash that it had before the batch.
            known = [content.sha256 for content in (current, self._before.get(path)) if content]
            _require_hash(path, expected, known)
        self._before.setdefault(path, current)
        return current

    def _load(self, path: str) -> Content:
        checkout = self._checkout
        try:
            if path and checkout.policy_allows(path) and not checkout.tree.is_ignored(path):
                return read_content(checkout.root, path, self._limit)
        except FileTooLarge:
            raise self._too_large(path) from None
        except OSError:
            pass
        raise checkout.not_found_refusal(path)

    def _create(self, path: str, content: Content) -> None:
        checkout = self._checkout
        if not is_within(nfc(path), nfc(checkout.scope)):
            raise Refusal(Code.FORBIDDEN, f"{quoted(path)} is outside this workspace's scope. Open a wider one.")
        ignored = bool(path) and checkout.rules.denial(path) is None and checkout.tree.is_ignored(path)
        self._require(checkout.rules.create(path, ignored=ignored), f"create {quoted(path)}")
        if self._is_taken(path):
            problem = f"{quoted(path)} already exists, perhaps in another letter case, or its folder is not a folder."
            raise Refusal(Code.CONFLICT, f"{problem} To replace a file, write it with its expected_sha256.")
        self._before.setdefault(path, None)
        self._put(path, content)

    def _is_taken(self, path: str) -> bool:
        if self._after.get(path) or self._collides_in_batch(path):
            return True
        return path not in self._after and self._collides_on_disk(path)

    def _collides_on_disk(self, path: str) -> bool:
        """Returns whether the path exists, or would clash with another name on a case-insensitive filesystem."""
        folder = ""
        for name in path.split("/"):
            try:
                with open_folder(self._checkout.root, folder) as handle:
                    names = os.listdir(handle)
            except OSError:
                return True
            if name not in names:
                return fold(name) in map(fold, names)
            folder = join(folder, name)
        return True

    def _collides_in_batch(self, path: str) -> bool:
        """Returns whether the path clashes, ignoring case, with a file or folder that this batch touches."""
        files = {fold(other) for other in self._after if other != path}
        folders = {fold(folder): folder for other in self._after for folder in parents(other)}
        if fold(path) in files or fold(path) in folders:
            return True
        return any(fold(folder) in files or folders.get(fold(folder), folder) != folder for folder in parents(path))

    def _put(self, path: str, content: Content) -> None:
        if len(content.data) > self._limit:
            raise self._too_large(path)
        self._after[path] = content

    def _too_large(self, path: str) -> Refusal:
        return Refusal(
            Code.TOO_LARGE, f"{quoted(path)} is over edit_file_bytes, {self._limit:,}. The owner can raise it."
        )

    def _require(self, verdict: Verdict, action: str) -> None:
        if not verdict:
            remedy = "The owner can change the policy in the admin."
            problem = f"The policy does not let you {action}: {verdict.reason}."
            raise Refusal(Code.FORBIDDEN, f"{problem} {remedy}", rule=problem)


def _require_fields(operation: EditOperation) -> None:
    op = operation.op
    needed = _FIELDS[op]
    if any(getattr(operation, name) is None for name in needed) or (op == "edit" and not operation.old_text):
        raise Refusal(Code.INVALID_ARGUMENT, f"{op} needs {' and '.join(needed)}; old_text can't be empty.")
    for name in chain.from_iterable(_FIELDS.values()):
        if name not in needed and getattr(operation, name):
            raise Refusal(Code.INVALID_ARGUMENT, f"{op} takes no {name}. Make that a change of its own.")
    if operation.path.endswith("/") or (operation.to or "").endswith("/"):
        message = "That names a folder. Give the file's whole path; its folders are created."
        raise Refusal(Code.INVALID_ARGUMENT, message)
    if "\0" in (operation.content or "") + (operation.new_text or ""):
        raise Refusal(Code.INVALID_ARGUMENT, "The text holds a NUL, which would make the file binary. Write an escape.")


def _require_hash(path: str, expected: str | None, known: list[str]) -> None:
    prefix = (expected or "").strip().lower()
    if not re.fullmatch(r"[0-9a-f]{16,64}", prefix):
        remedy = "Give the sha256 that read_file shows: 16 or more hex digits."
        raise Refusal(Code.INVALID_ARGUMENT, f"Changing {quoted(path)} needs expected_sha256. {remedy}")
    if not any(sha256.startswith(prefix) for sha256 in known):
        raise Refusal(
            Code.STALE_HASH, f"{quoted(path)} has changed since that hash. Read it again, then redo the change."
        )


def _all_masked(secrets: list[Span], masks: list[Span]) -> bool:
    """Returns whether each secret lies inside one mask. Both lists are sorted."""
    remaining = iter(masks)
    mask = next(remaining, None)
    for start, end in secrets:
        while mask and mask[1] < end:
            mask = next(remaining, None)
        if mask is None or mask[0] > start:
            return False
    return True
