"""Compares the trees in a draft's store, for its review. Trees never change, so the results are cached."""

from dataclasses import dataclass
from functools import lru_cache

from repos.drafts.store import Entry, Store
from repos.git.program import split_records


@dataclass(frozen=True)
class ChangedFile:
    """One file that differs between two trees. `old` or `new` is None on the side that lacks it."""

    path: str
    # It differs from `path` if the file was renamed.
    old_path: str
    old: Entry | None
    new: Entry | None
    # Both are None if Git takes the file for binary.
    added: int | None
    removed: int | None

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys((self.old_path, self.path)))


@lru_cache(maxsize=32)
def changed_files(git_dir: str, old_tree: str, new_tree: str) -> tuple[ChangedFile, ...]:
    """Returns the files that differ, with renames and line counts. It takes one Git process."""
    options = ("-r", "-z", "-M", "--raw", "--numstat", "--no-ext-diff", "--no-textconv")
    records = iter(split_records(Store(git_dir).git.run("diff-tree", *options, old_tree, new_tree)))
    sides = []
    counts = []
    for record in records:
        if record.startswith(":"):
            old_mode, new_mode, old_blob, new_blob, status = record[1:].split(" ")
            old_path = next(records)
            path = next(records) if status.startswith("R") else old_path
            old = None if status == "A" else Entry(old_mode, old_blob)
            new = None if status == "D" else Entry(new_mode, new_blob)
            sides.append((path, old_path, old, new))
        else:
            added, removed, path = record.split("\t", 2)
            if not path:
                # A rename's two paths follow as records of their own.
                next(records)
                next(records)
            counts.append((None, None) if added == "-" else (int(added), int(removed)))
    return tuple(ChangedFile(*side, *count) for side, count in zip(sides, counts, strict=True))


@lru_cache(maxsize=32)
def rebased_work(git_dir: str, old_base: str, old_tree: str, new_base: str) -> str:
    """Returns earlier work as it would look on a later base. Call it under the draft's lock.

    Comparing that with the draft shows what the model did since, and nothing that a sync brought in.
    A file that conflicts is left as the new base has it, so all of the model's work on it shows again.
    """
    store = Store(git_dir)
    merge = store.merge(base=store.tree_of(old_base), draft=old_tree, checkout=store.tree_of(new_base))
    work = store.diff(new_base, merge.tree)
    return store.edit_tree(new_base, {path: file.new for path, file in work.items() if path not in merge.conflicts})


@lru_cache(maxsize=256)
def tree_of_commit(git_dir: str, commit: str) -> str:
    return Store(git_dir).tree_of(commit)
