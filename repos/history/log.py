"""Commits, with only the files that the policy shows. One that touches no such file is left out."""

from collections.abc import Iterator
from dataclasses import dataclass

from policies.rules.masking import mask
from repos.checkout import Checkout

_FIRST_BATCH = 40
_LARGEST_BATCH = 2000
# Each commit starts with an empty field, which no file name can be.
_FORMAT = "--format=format:%x00%x00%H%x00%as%x00%an%x00%P%x00%B%x00"


@dataclass(frozen=True)
class Commit:
    id: str
    date: str
    author: str
    is_merge: bool
    message: str
    files: list[str]


def commits(
    checkout: Checkout, start: str, *, path: str = "", query: str = "", skip: int = 0
) -> Iterator[Commit | None]:
    """Newest first, with None in the place of each commit that is left out, so that callers can count and resume."""
    path = path or checkout.scope
    options = ["-z", _FORMAT, "--name-only", "--no-renames", "--no-notes", "--no-decorate", "--no-ext-diff", "--root"]
    options += ["--no-textconv", "--no-use-mailmap", "--ignore-submodules=dirty"]
    # Git's search of the unmasked message only narrows: the masked one decides.
    options += ["--fixed-strings", "--regexp-ignore-case", f"--grep={query}"] if query and query.isascii() else []
    size = _FIRST_BATCH
    while True:
        window = (f"--skip={skip}", f"--max-count={size}")
        output = checkout.git.run("log", *options, *window, start, "--", *([path] if path else []))
        batch = list(parse_log(output.decode(errors="replace")))
        yield from (_as_shown(checkout, commit, path, query) for commit in batch)
        if len(batch) < size:
            return
        skip, size = skip + size, min(size * 4, _LARGEST_BATCH)


def parse_log(output: str) -> Iterator[Commit]:
    fields, position = output.split("\0"), 0
    while position + 4 < len(fields):
        if not fields[position]:
            position += 1
            continue
        commit_id, date, author, parents, message = fields[position : position + 5]
        end = position = position + 5
        while end < len(fields) and fields[end]:
            end += 1
        names = [name.removeprefix("\n") if at == 0 else name for at, name in enumerate(fields[position:end])]
        yield Commit(commit_id, date, author, " " in parents, message, names)
        position = end


def _as_shown(checkout: Checkout, commit: Commit, path: str, query: str) -> Commit | None:
    files = [name for name in commit.files if checkout.visible_in_history(name)]
    # A merge lists no files, so under a path nothing shows that it concerns a readable one.
    if not files and (commit.files or path):
        return None
    message = mask(commit.message) if checkout.rules.document.mask_secrets else commit.message
    if query.casefold() not in message.casefold():
        return None
    return Commit(commit.id, commit.date, mask(commit.author), commit.is_merge, message, files)
