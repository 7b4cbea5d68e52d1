"""Works a batch out in memory, under the policy. Nothing here writes."""

import os
import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass

from policies.base.paths import fold, is_within, join, nfc, parents
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from policies.rules import Verdict
from policies.rules.masking import MASK, Span
from repos.checkout import Checkout
from repos.edits.ignore_guard import require_nothing_revealed
from repos.edits.replacing import masked_text_refusal, replace_text, rewrite
from repos.edits.steps import Content, Step
from repos.system.handles import FileTooLarge, open_folder, read_file

MAX_CHANGES = 50


@dataclass(frozen=True)
class EditOperation:
    op: str
    path: str
    expected_sha256: str | None = None
    old_text: str | None = None
    new_text: str | None = None
    replace_all: bool = False
    content: str | None = None
    to: str | None = None


def plan(checkout: Checkout, instructions: Sequence[EditOperation]) -> list[Step]:
    draft = _Draft(checkout)
    for number, instruction in enumerate(instructions, 1):
        try:
            draft.follow(instruction)
        except Refusal as refusal:
            place = f"Change {number} of {len(instructions)} failed, so none was made. " * (len(instructions) > 1)
            raise Refusal(refusal.code, place + refusal.message, paths=refusal.paths) from None
    steps = draft.steps()
    require_nothing_revealed(checkout, steps)
    return steps


def read_content(root: str, path: str, limit: int) -> Content:
    data, status = read_file(root, path, limit)
    return Content(data, stat.S_IMODE(status.st_mode))


class _Draft:
    def __init__(self, checkout: Checkout) -> None:
        self._checkout = checkout
        self._limit = checkout.rules.limits.edit_file_bytes
        self._before: dict[str, Content | None] = {}
        self._now: dict[str, Content | None] = {}

    def steps(self) -> list[Step]:
        return [Step(path, self._before[path], now) for path, now in self._now.items() if now != self._before[path]]

    def follow(self, change: EditOperation) -> None:
        path = self._checkout.parse(change.path)
        _require_fields(change)
        if change.op == "write" and not change.expected_sha256 and not self._now.get(path):
            if MASK in (change.content or ""):
                raise masked_text_refusal(path)
            self._create(path, Content((change.content or "").encode()))
            return
        current = self._existing(path, change.expected_sha256)
        if change.op == "move":
            if (target := self._checkout.parse(change.to or "")) != path and fold(target) == fold(path):
                remedy = "Move it to another name first, in a call of its own."
                raise Refusal(Code.CONFLICT, f"One move can't change only the letter case. {remedy}")
            self._create(target, current)
        if change.op in ("move", "delete"):
            self._now[path] = None
        else:
            self._put(path, Content(self._new_bytes(path, current, change), current.mode))

    def _new_bytes(self, path: str, current: Content, change: EditOperation) -> bytes:
        document = self._checkout.document(path, current.data).require_text()
        if change.op == "write":
            return rewrite(document, change.content or "")
        old, new = change.old_text or "", change.new_text or ""
        if change.replace_all and document.searchable.count(old) * (len(new) - len(old)) > self._limit:
            raise self._too_large(path)
        data, secrets = replace_text(document, old, new, everywhere=change.replace_all)
        # Changing the text that marks a secret as one would let the next read show it.
        if secrets and not _covered(secrets, self._checkout.document(path, data).secrets):
            raise masked_text_refusal(path)
        return data

    def _existing(self, path: str, expected: str | None) -> Content:
        touched = path in self._now
        current = self._now[path] if touched else self._load(path)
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
        if self._now.get(path) or self._clashes_in_batch(path) or (path not in self._now and self._clashes(path)):
            problem = f"{quoted(path)} already exists, perhaps in another letter case, or its folder is not a folder."
            raise Refusal(Code.CONFLICT, f"{problem} To replace a file, write it with its expected_sha256.")
        self._before.setdefault(path, None)
        self._put(path, content)

    def _clashes(self, path: str) -> bool:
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

    def _clashes_in_batch(self, path: str) -> bool:
        files = {fold(other) for other in self._now if other != path}
        folders = {fold(folder): folder for other in self._now for folder in parents(other)}
        if fold(path) in files or fold(path) in folders:
            return True
        return any(fold(folder) in files or folders.get(fold(folder), folder) != folder for folder in parents(path))

    def _put(self, path: str, content: Content) -> None:
        if len(content.data) > self._limit:
            raise self._too_large(path)
        self._now[path] = content

    def _too_large(self, path: str) -> Refusal:
        return Refusal(
            Code.TOO_LARGE, f"{quoted(path)} is over edit_file_bytes, {self._limit:,}. The owner can raise it."
        )

    def _require(self, verdict: Verdict, action: str) -> None:
        if not verdict:
            remedy = "The owner can change the policy in the admin."
            raise Refusal(Code.FORBIDDEN, f"The policy does not let you {action}: {verdict.reason}. {remedy}")


_FIELDS = {"edit": ("old_text", "new_text"), "write": ("content",), "move": ("to",), "delete": ()}


def _require_fields(change: EditOperation) -> None:
    needed = _FIELDS[change.op]
    if any(getattr(change, name) is None for name in needed) or (change.op == "edit" and not change.old_text):
        raise Refusal(Code.INVALID_ARGUMENT, f"{change.op} needs {' and '.join(needed)}; old_text can't be empty.")
    if extra := [name for names in _FIELDS.values() for name in names if name not in needed and getattr(change, name)]:
        raise Refusal(Code.INVALID_ARGUMENT, f"{change.op} takes no {extra[0]}. Make that a change of its own.")
    if change.path.endswith("/") or (change.to or "").endswith("/"):
        raise Refusal(
            Code.INVALID_ARGUMENT, "That names a folder. Give the file's whole path; its folders are created."
        )
    if "\0" in (change.content or "") + (change.new_text or ""):
        raise Refusal(Code.INVALID_ARGUMENT, "The text holds a NUL, which would make the file binary. Write an escape.")


def _require_hash(path: str, expected: str | None, known: list[str]) -> None:
    given = (expected or "").strip().lower()
    if not re.fullmatch(r"[0-9a-f]{16,64}", given):
        remedy = "Give the sha256 that read_file shows: 16 or more hex digits."
        raise Refusal(Code.INVALID_ARGUMENT, f"Changing {quoted(path)} needs expected_sha256. {remedy}")
    if not any(sha256.startswith(given) for sha256 in known):
        raise Refusal(
            Code.STALE_HASH, f"{quoted(path)} has changed since that hash. Read it again, then redo the change."
        )


def _covered(secrets: list[Span], masks: list[Span]) -> bool:
    remaining = iter(masks)
    mask = next(remaining, None)
    for start, end in secrets:
        while mask and mask[1] < end:
            mask = next(remaining, None)
        if mask is None or mask[0] > start:
            return False
    return True
