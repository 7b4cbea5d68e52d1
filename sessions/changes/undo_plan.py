"""Plans the undoing of some or all of the paths in a task's changes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from policies.base.paths import parents
from repos.edits.reversal import UndoConflict, blocked_paths, emptied_folders, reverse_file
from repos.edits.steps import Batch, Step, StepRecord
from sessions.models import Change, JobTiming, Task

# The paths to undo in each change, with the newest change first.
Selection = Mapping[Change, Sequence[str]]


@dataclass(frozen=True)
class UndoPlan:
    task: Task
    selection: Selection
    batch: Batch
    conflicts: list[UndoConflict]

    def new_change(self, *, author: str) -> Change:
        """Returns the unsaved change that will record this undo."""
        # Reverting an undo makes the work stand again, so that counts as an edit, and can be undone in turn.
        reverts_an_undo = any(change.kind == Change.Kind.UNDO for change in self.selection)
        return Change(
            task=self.task,
            author=author,
            kind=Change.Kind.EDIT if reverts_an_undo else Change.Kind.UNDO,
            reverts=[change.id for change in self.selection],
            job_paths=self.job_paths,
        )

    @property
    def job_paths(self) -> dict[str, str]:
        """The selected paths that changed during a job, each with its JobTiming."""
        timings: dict[str, str] = {}
        for change, paths in self.selection.items():
            for path in change.job_paths.keys() & paths:
                if timings.get(path) != JobTiming.BACKGROUND:
                    timings[path] = change.job_paths[path]
        return timings

    def mark_undone(self) -> None:
        """Marks the selected paths as undone. Call it in the transaction that commits the undo."""
        for change, paths in self.selection.items():
            undone_paths = {*change.undone_paths, *paths}
            change.undone = undone_paths.issuperset(change.paths)
            change.undone_paths = [] if change.undone else sorted(undone_paths)
            change.needs_attention = False
            change.save(update_fields=["undone", "undone_paths", "needs_attention"])


def plan_undo(task: Task, selection: Selection, *, whole_task: bool = False) -> UndoPlan:
    """Plans the undo without changing anything. If the plan has conflicts, it must not be applied.

    With `whole_task`, a file that has no change left standing goes back to exactly how the task found it.
    """
    history = list(Change.objects.filter(task=task))
    full_histories = _full_histories(history, selection) if whole_task else {}
    steps = []
    conflicts = []
    for path, records in _records_by_path(selection).items():
        try:
            step = reverse_file(task.root, path, records, full_histories.get(path, ()))
        except UndoConflict as conflict:
            conflicts.append(conflict)
            continue
        if step.before != step.after:
            steps.append(step)
    batch = _with_folders(task.root, steps, selection, history)
    return UndoPlan(task, selection, batch, [*conflicts, *blocked_paths(task.root, batch)])


def _records_by_path(selection: Selection) -> dict[str, list[StepRecord]]:
    records = defaultdict(list)
    for change, paths in selection.items():
        selected = set(paths)
        for record in change.steps:
            if record["path"] in selected:
                records[record["path"]].append(record)
    return records


def _full_histories(history: list[Change], selection: Selection) -> dict[str, list[StepRecord]]:
    """Returns every recorded step of each path that will have no change left standing."""
    records = _records_by_path({change: change.paths for change in history})
    for change in history:
        if change.kind != Change.Kind.UNDO:
            for path in set(change.standing_paths).difference(selection.get(change, ())):
                records.pop(path, None)
    return records


def _with_folders(root: str, steps: list[Step], selection: Selection, history: list[Change]) -> Batch:
    """Adds the folders to restore, and those that the undone changes created and that will be left empty."""
    restore: set[str] = set()
    vacated = set()
    # Oldest last, so that a folder ends as it was before the first selected change.
    for change, paths in selection.items():
        folders = _folders_of(paths)
        restore -= folders.intersection(change.created_folders)
        restore |= folders.intersection(change.removed_folders)
        vacated |= folders
    created = set()
    for change in history:
        # An earlier undo may have had to leave a folder, because it held a file of another change.
        if change in selection or change.kind != Change.Kind.UNDO:
            standing = set(change.standing_paths).difference(selection.get(change, ()))
            created |= set(change.created_folders) - _folders_of(standing)
    kept = _folders_of([f"{folder}/" for folder in restore])
    return Batch(steps, sorted(restore), emptied_folders(root, (created & vacated) - kept, steps))


def _folders_of(paths: Sequence[str] | set[str]) -> set[str]:
    """Returns the folders above the paths. A path with a final slash counts as a folder itself."""
    return {folder for path in paths for folder in parents(path)}
