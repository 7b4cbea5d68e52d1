"""Merges the owner's later work into a draft, in memory. Nothing here changes the draft's folder."""

from dataclasses import dataclass, replace

from repos.checkout import Checkout
from repos.drafts.contents import belongs_in_draft
from repos.drafts.snapshot import Snapshot
from repos.drafts.state import DraftState, PreviousFiles
from repos.drafts.store import Entry, Store


@dataclass(frozen=True)
class Sync:
    # The draft on its new base.
    state: DraftState
    # The files that change in the draft's folder.
    files: list[str]


def incoming_changes(source: Checkout, store: Store, state: DraftState, snapshot: Snapshot) -> dict[str, Entry | None]:
    """Returns how the files that a draft holds differ between its base and a newer snapshot."""
    absent = set(state.absent)
    old = {path: entry for path, entry in store.entries(state.base).items() if path not in absent}
    changes: dict[str, Entry | None] = dict(snapshot.files.items() - old.items())
    for path in old.keys() - snapshot.files.keys():
        if belongs_in_draft(source, path):
            changes[path] = None
    return changes


def merge_snapshot(source: Checkout, store: Store, state: DraftState, snapshot: Snapshot) -> Sync:
    """Moves the draft's work onto the snapshot. `state.tree` must be what the folder holds now."""
    # Only files that a draft holds take part, so no rename or conflict can carry hidden content into it.
    base = store.edit_tree(state.base, dict.fromkeys(state.absent))
    draft = store.edit_tree(state.tree, dict.fromkeys(state.absent))
    theirs = store.edit_tree(base, incoming_changes(source, store, state, snapshot))
    merge = store.merge(base=base, draft=draft, checkout=theirs)
    work = store.diff(theirs, merge.tree)
    # Where the draft's work touches a file that is now hidden, its base must not move to the hidden version.
    new_base = store.edit_tree(snapshot.tree, {path: change.old for path, change in work.items()})
    tree = store.edit_tree(new_base, {path: change.new for path, change in work.items()})
    in_base = store.entries(new_base)
    synced = replace(
        state,
        base=snapshot.as_commit(store, new_base),
        source_commit=snapshot.source_commit,
        absent=[path for path in snapshot.absent if path in in_base and path not in work],
        tree=tree,
        # A tree that was finished on the old base would take back what this sync brings.
        ready_tree=tree if state.ready_tree == state.tree else "",
        conflicts=sorted({*state.conflicts, *merge.conflicts}),
        is_written=False,
        previous=PreviousFiles(state.tree, state.absent),
    )
    return Sync(synced, sorted(store.diff(draft, merge.tree)))
