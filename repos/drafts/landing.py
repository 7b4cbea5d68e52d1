"""Merges a draft's work with the owner's files, index or commit. Nothing here changes the owner's repository."""

import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from policies.base.paths import join, parents
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from policies.rules import Rules, Verdict
from repos.drafts.changes import DraftContent
from repos.drafts.snapshot import snapshot_checkout
from repos.drafts.store import EXECUTABLE_MODE, LINK_MODE, Entry, FileChange
from repos.drafts.tree import DraftTree
from repos.edits.reversal import emptied_folders
from repos.edits.steps import Batch, Content, Step, read_content
from repos.git.objects import blob_id
from repos.git.program import split_records
from repos.git.writing import GitWriter, join_records

_PATHS_NAMED = 20


class LandingConflict(Refusal):
    """The draft and the owner changed the same lines or files."""

    def __init__(self, paths: Iterable[str], problem: str, remedy: str) -> None:
        self.conflicts = sorted(paths)
        super().__init__(Code.CONFLICT, f"{problem}: {name_paths(self.conflicts)}. Nothing was changed. {remedy}")


class InseparableWork(LandingConflict):
    """The draft builds on the owner's uncommitted changes. A sync can't resolve that."""


def name_paths(paths: list[str]) -> str:
    named = ", ".join(map(quoted, paths[:_PATHS_NAMED]))
    return named if len(paths) <= _PATHS_NAMED else f"{named} and {len(paths) - _PATHS_NAMED:,} more"


def write_verdict(rules: Rules, path: str, change: FileChange) -> Verdict:
    """Returns whether an edit could have made this change. If not, it lands only if the owner picks it."""
    if change.new and change.new.mode == LINK_MODE:
        return Verdict(False, "it is a link, which only a command can make")
    return rules.write(path) if change.old else rules.create(path)


class Landing:
    """The merges for landing some of a draft's changed files. Use it under the draft's lock."""

    def __init__(self, tree: DraftTree, content: DraftContent, paths: Collection[str]) -> None:
        self._tree = tree
        self._store = tree.store
        self._source = tree.source
        self._base = content.base
        self._changes = {path: content.changes[path] for path in paths}

    def working_tree_batch(self) -> Batch:
        """Returns the steps that put the work into the owner's files, beside whatever they have changed since."""
        self._require_plain_files()
        store = self._store
        current = snapshot_checkout(self._source, store, also=self._changes)
        base = store.tree_of(self._base)
        draft = store.edit_tree(base, {path: change.new for path, change in self._changes.items()})
        merge = store.merge(base=base, draft=draft, checkout=current.tree)
        if merge.conflicts:
            raise _conflict_with_owner(merge.conflicting_paths)
        changes = self._checked_diff(current.tree, merge.tree)
        steps = [self._step(path, change) for path, change in changes.items()]
        vacated = {folder for step in steps if not step.after for folder in parents(step.path)}
        batch = Batch(steps, folders_to_remove=emptied_folders(self._source.root, vacated, steps))
        self._require_room(batch)
        return batch

    def merged_with(self, tree: str) -> str:
        """Returns one of the owner's own trees, such as HEAD's or the index's, with the work merged in."""
        base, draft = self._trees_as_git_would_add
        merge = self._store.merge(base=base, draft=draft, checkout=tree)
        if merge.conflicts:
            status = self._source.tree.status()
            if {entry.path for entry in status.entries}.isdisjoint(merge.conflicting_paths):
                raise _conflict_with_owner(merge.conflicting_paths)
            problem = "The draft's work can't be separated from your uncommitted changes to"
            raise InseparableWork(merge.conflicting_paths, problem, "Commit those first, or apply the draft instead.")
        self._checked_diff(tree, merge.tree)
        return merge.tree

    def index_tree(self, index: str) -> str:
        """Returns the tree of a copy of the owner's index. Its objects go to the draft's store."""
        return self._owners_git.with_environment(GIT_INDEX_FILE=index).text("write-tree", "--missing-ok")

    @property
    def _owners_git(self) -> GitWriter:
        """Git with the owner's config and attributes, writing objects to the draft's store."""
        git = GitWriter.for_checkout(self._source.git)
        return git.with_environment(GIT_OBJECT_DIRECTORY=f"{self._store.path}/objects")

    def _checked_diff(self, before: str, after: str) -> dict[str, FileChange]:
        """Returns what the merge changes. If the owner renamed a file, that may be a path that was not picked."""
        changes = self._store.diff(before, after)
        rules = self._source.rules
        if beyond := [path for path in changes if path not in self._changes and not rules.write(path)]:
            problem = "You moved a file that the draft changed to where the policy allows no writing"
            raise LandingConflict(beyond, problem, "Send the draft back, so that the model syncs it.")
        return changes

    def _require_plain_files(self) -> None:
        links = [path for path, change in self._changes.items() if LINK_MODE in (side and side.mode for side in change)]
        if links:
            problem = f"Links can't be written to your working tree: {name_paths(links)}."
            raise Refusal(
                Code.CONFLICT, f"{problem} Nothing was changed. Leave them out, or land the draft as a branch."
            )

    def _step(self, path: str, change: FileChange) -> Step:
        """Pairs the merged content with what is on the disk, which must be what the merge took it for."""
        try:
            before = read_content(self._source.root, path)
        except (FileNotFoundError, NotADirectoryError):
            before = None
        except OSError:
            if change.old or not os.path.isdir(f"{self._source.root}/{path}"):
                raise _conflict_with_owner([path]) from None
            before = None
        on_disk = blob_id(before.data, self._store.algorithm) if before else None
        if on_disk != (change.old.blob if change.old else None):
            raise _conflict_with_owner([path])
        if change.new is None:
            return Step(path, before, None)
        return Step(path, before, Content(self._store.read_blob(change.new.blob), _new_mode(before, change)))

    def _require_room(self, batch: Batch) -> None:
        """Refuses if an ignored or hidden file of the owner's lies where the draft needs a file or a folder."""
        gone = {*batch.folders_to_remove, *(step.path for step in batch.steps if not step.after)}
        for path in (step.path for step in batch.steps if step.after and not step.before):
            places = [place for place in (*parents(path), path) if os.path.lexists(f"{self._source.root}/{place}")]
            if gone.isdisjoint(places) and places:
                is_folder = stat.S_ISDIR(os.lstat(f"{self._source.root}/{places[-1]}").st_mode)
                if places[-1] == path or not is_folder:
                    raise _conflict_with_owner([path])

    @cached_property
    def _trees_as_git_would_add(self) -> tuple[str, str]:
        """The base and the draft, with the changed files converted as `git add` converts them."""
        store = self._store
        old = self._as_git_would_add({path: change.old for path, change in self._changes.items()}, is_new=False)
        new = self._as_git_would_add({path: change.new for path, change in self._changes.items()}, is_new=True)
        return store.edit_tree(self._base, old), store.edit_tree(self._base, new)

    def _as_git_would_add(self, entries: Mapping[str, Entry | None], *, is_new: bool) -> dict[str, Entry | None]:
        """Has Git add the files to a throw-away index, from a throw-away working tree."""
        files = {path: entry for path, entry in entries.items() if entry and entry.mode != LINK_MODE}
        if not files:
            return dict(entries)
        source_commit = self._tree.state.source_commit
        with tempfile.TemporaryDirectory(dir=self._store.path) as folder, self._store.temporary_index() as index:
            git = replace(self._owners_git, work_tree=folder).with_environment(GIT_INDEX_FILE=index)
            git = git.with_config(
                {"core.safecrlf": "false", "core.splitIndex": "false", "core.sparseCheckout": "false"}
            )
            git.run("read-tree", source_commit or "--empty")
            self._write_files(Path(folder), files)
            filtered = _filtered_paths(git, list(files), self._source.git.config())
            if filtered and is_new:
                problem = (
                    f"Git would pass these through a filter such as LFS, which is never run: {name_paths(filtered)}."
                )
                remedy = "Leave them out, or apply the draft and commit it yourself."
                raise Refusal(Code.CONFLICT, f"{problem} Nothing was changed. {remedy}")
            # A filtered file that the draft deletes keeps its committed blob.
            added = [path for path in files if path not in filtered]
            git.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=join_records(added))
            blobs = _blobs_in_index(git)
        return {**entries, **{path: Entry(entry.mode, blobs.get(path, entry.blob)) for path, entry in files.items()}}

    def _write_files(self, folder: Path, files: Mapping[str, Entry]) -> None:
        """Writes the files, with the owner's attribute files that apply to them."""
        for parent in sorted({"", *(parent for path in files for parent in parents(path))}):
            (folder / parent).mkdir(exist_ok=True)
            attributes = join(parent, ".gitattributes")
            if os.path.isfile(f"{self._source.root}/{attributes}"):
                shutil.copyfile(f"{self._source.root}/{attributes}", folder / attributes)
        for path, entry in files.items():
            (folder / path).write_bytes(self._store.read_blob(entry.blob))


def _conflict_with_owner(paths: Iterable[str]) -> LandingConflict:
    remedy = "Send the draft back, so that the model syncs it and resolves the conflict."
    return LandingConflict(paths, "The draft conflicts with your own changes to", remedy)


def _new_mode(before: Content | None, change: FileChange) -> int | None:
    """Keeps the owner's permission bits, and changes only whether the file is executable."""
    is_executable = change.new is not None and change.new.mode == EXECUTABLE_MODE
    if before is None or before.mode is None:
        return 0o755 if is_executable else None
    if change.old and change.new and change.old.mode == change.new.mode:
        return before.mode
    readers = before.mode & 0o444
    return before.mode | readers >> 2 if is_executable else before.mode & ~0o111


def _filtered_paths(git: GitWriter, paths: list[str], config: Mapping[str, str]) -> list[str]:
    fields = split_records(git.run("check-attr", "-z", "--stdin", "filter", stdin=join_records(paths)))
    drivers = {name.split(".")[1] for name in config if name.startswith("filter.")} | {"lfs"}
    return [path for path, driver in zip(fields[0::3], fields[2::3], strict=True) if driver in drivers]


def _blobs_in_index(git: GitWriter) -> dict[str, str]:
    blobs = {}
    for record in split_records(git.run("ls-files", "--stage", "-z")):
        about, _, path = record.partition("\t")
        _, blobs[path], _ = about.split(" ")
    return blobs
