"""Random mixes of edits, jobs, the owner's saves, Git and undo, checked against a simple model.

Every file has the same numbered slots, one a line, so the model can say exactly what an undo must give.
"""

import itertools
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from policies.audit import CLI
from policies.refusal import Refusal
from sessions.changes.job_effects import record_running_jobs, recovered_checkout
from sessions.changes.undo import undo_for_owner
from sessions.changes.undo_all import undo_task
from sessions.models import Change, Task
from tests.support import local_jobs as jobs
from tests.support.agents import Agent, sha
from tests.support.checkouts import Repo

PATHS = ("a", "b", "d/c")
BLANK = ("0", "0", "0")
CONFLICT = object()

paths = st.sampled_from(PATHS)
# A slot to rewrite, or None to delete the file.
slots = st.sampled_from([0, 1, 2, 0, 1, 2, None])
picks = st.integers(0, 5)


def text_of(values):
    return values and "".join(f"{slot}={value}\n" for slot, value in enumerate(values))


def reverse(before, after, current):
    if current == after:
        return before
    if None in (before, after, current):
        return CONFLICT
    if any(old != new and new != now for old, new, now in zip(before, after, current, strict=True)):
        return CONFLICT
    return tuple(now if old == new else old for old, new, now in zip(before, after, current, strict=True))


@dataclass
class ModelChange:
    kind: str
    steps: dict
    background: set = field(default_factory=set)
    undone: set = field(default_factory=set)
    is_undone: bool = False

    @property
    def standing(self):
        return [path for path in self.steps if path not in self.undone]


class UndoMachine(RuleBasedStateMachine):
    def __init__(self, project, outcomes):
        super().__init__()
        self.repo = project({"a": text_of(BLANK), "b": text_of(BLANK), "d/keep": ""}, "coding")
        self.repo.git("branch", "other")
        self.space = Agent("developer").code(self.repo.record, exec=True)
        self.task = Task.objects.get(repository=self.repo.record)
        self.outcomes = outcomes
        self.values = map(str, itertools.count(1))
        self.changes = []
        self.server = None
        self.last_recorded = {}
        self.is_away = False

    def teardown(self):
        if self.server:
            jobs.stop(self.space, self.server)

    def tree(self):
        files = {path: self.repo / path for path in PATHS}
        lines = {path: file.read_text().split() for path, file in files.items() if file.exists()}
        return {path: tuple(line[2:] for line in lines[path]) if path in lines else None for path in PATHS}

    def changed(self, values, slot):
        if slot is None and values:
            return None
        new = list(values or BLANK)
        new[slot or 0] = next(self.values)
        return tuple(new)

    def record(self, kind, before, background=()):
        after = self.tree()
        steps = {path: (before[path], after[path]) for path in PATHS if before[path] != after[path]}
        if steps or kind != "job":
            self.changes.append(ModelChange(kind, steps, set(background)))
        self.last_recorded = after

    def record_server(self):
        if self.server:
            self.record("job", self.last_recorded, PATHS)

    @precondition(lambda self: not self.is_away)
    @rule(path=paths, slot=slots)
    def edit(self, path, slot):
        self.record_server()
        before = self.tree()
        content = text_of(self.changed(before[path], slot))
        change = {"op": "write", "content": content} if content else {"op": "delete"}
        expected = before[path] and sha(text_of(before[path]))
        assert self.space.apply_changes(changes=[{**change, "path": path, "expected_sha256": expected}]).ok
        self.record("edit", before)

    @precondition(lambda self: not self.is_away)
    @rule(writes=st.dictionaries(paths, slots, min_size=1, max_size=2).map(lambda chosen: list(chosen.items())))
    def foreground_job(self, writes):
        self.record_server()
        before = self.tree()
        contents = {path: text_of(self.changed(before[path], slot)) for path, slot in writes}
        commands = [f"printf '{text}' > {path}" if text else f"rm {path}" for path, text in contents.items()]
        assert jobs.run(self.space, " && ".join(commands))["exit_code"] == 0
        self.record("job", before)

    @precondition(lambda self: not self.is_away)
    @rule()
    def start_or_stop_server(self):
        if self.server:
            jobs.stop(self.space, self.server)
            self.record_server()
            self.server = None
        else:
            self.server = jobs.start_server(self.space)
            self.last_recorded = self.tree()

    @precondition(lambda self: not self.is_away)
    @rule(path=paths, slot=slots)
    def owner_saves(self, path, slot):
        self.repo.write({path: text_of(self.changed(self.tree()[path], slot))})

    @precondition(lambda self: not self.server)
    @rule()
    def switch_branch(self):
        self.repo.commit()
        self.is_away = not self.is_away
        self.repo.git("switch", "other" if self.is_away else "main")

    @precondition(lambda self: not self.is_away)
    @rule(untracked_too=st.booleans())
    def stash_or_pop(self, untracked_too):
        before = self.tree()
        is_clean = not self.repo.git("status", "--porcelain")
        has_stash_of_head = self.repo.git("rev-parse", "-q", "--verify", "stash^", check=False) == self.head()
        if is_clean and has_stash_of_head:
            self.repo.git("stash", "pop")
        else:
            self.repo.git("stash", *(["-u"] if untracked_too else []))
        if self.server:
            # What the stash did is not the job's.
            self.last_recorded |= {path: values for path, values in self.tree().items() if values != before[path]}
            with recovered_checkout(self.task.root):
                record_running_jobs(self.task.root)
            self.record_server()

    @precondition(lambda self: not self.is_away)
    @rule(path=paths, slot=slots)
    def pull(self, path, slot):
        current = self.tree()[path]
        if self.repo.git("status", "--porcelain", path) or (self.server and self.last_recorded[path] != current):
            return
        upstream = Repo(self.repo.path.with_name(f"{self.repo.name}-upstream-{next(self.values)}"))
        self.repo.git("clone", "-q", ".", upstream.path)
        upstream.commit({path: text_of(self.changed(current, slot))})
        self.repo.git("pull", "-q", "--ff-only", upstream.path, "main")
        self.last_recorded[path] = self.tree()[path]

    def head(self):
        return self.repo.git("rev-parse", "HEAD")

    @precondition(lambda self: any(not change.is_undone for change in self.changes))
    @rule(pick=picks, by_owner=st.booleans())
    def undo_or_take_back(self, pick, by_owner):
        rows = list(Change.objects.filter(task=self.task).order_by("sequence"))
        pairs = [(change, row) for change, row in zip(self.changes, rows, strict=True) if not change.is_undone]
        change, row = pairs[-1 - pick % len(pairs)]

        def undo():
            if by_owner:
                undo_for_owner(task=self.task, change_id=row.id, actor=CLI)
            elif (reply := self.space.undo(change_id=row.id)).refused:
                raise Refusal(reply.code, reply.text)

        self.record_server()
        self.check_undo(undo, [(change, change.standing)])

    @precondition(lambda self: self.changes)
    @rule(include_background=st.booleans())
    def undo_all(self, include_background):
        self.record_server()
        selection = []
        for change in reversed(self.changes):
            chosen = [path for path in change.standing if include_background or path not in change.background]
            if change.kind != "undo" and not change.is_undone and (chosen or not change.steps):
                selection.append((change, chosen))
        undo = lambda: undo_task(task=self.task, actor=CLI, include_background=include_background)
        self.check_undo(undo, selection, whole_task=True)

    def check_undo(self, undo, selection, whole_task=False):
        before = self.tree()
        expected = {path: self.expected(path, before[path], selection, whole_task) for path in PATHS}
        must_refuse = self.is_away or CONFLICT in expected.values()
        try:
            undo()
        except Refusal as refusal:
            assert must_refuse, refusal.message
            assert "nothing was undone" in refusal.message or "The task is bound" in refusal.message
            assert self.tree() == before
            self.outcomes["refused"] += 1
            return
        assert not must_refuse
        assert self.tree() == expected
        if selection:
            self.outcomes["undone"] += 1
            self.mark_undone(selection, before)

    def expected(self, path, current, selection, whole_task):
        selected = [change for change, chosen in selection if path in chosen]
        if whole_task and selected and self.is_only_ours(path, current, selected):
            return next(change for change in self.changes if path in change.steps).steps[path][0]
        for change in selected:
            if current is not CONFLICT:
                current = reverse(*change.steps[path], current)
        return current

    def is_only_ours(self, path, current, selected):
        """Whether nothing but this task ever changed the file, and none of its changes to it will be left."""
        history = [change for change in self.changes if path in change.steps]
        standing = [change for change in history if change.kind != "undo" and path in change.standing]
        befores, afters = zip(*(change.steps[path] for change in history), strict=True)
        return len(standing) == len(selected) and list(afters) == [*befores[1:], current]

    def mark_undone(self, selection, before):
        background = {path for change, chosen in selection for path in chosen if path in change.background}
        for change, chosen in selection:
            change.undone.update(chosen)
            change.is_undone = not change.standing
        self.record("edit" if selection[0][0].kind == "undo" else "undo", before, background)

    @invariant()
    def the_record_is_true(self):
        rows = Change.objects.filter(task=self.task).order_by("sequence")
        recorded = [(row.kind, row.undone, sorted(row.standing_paths)) for row in rows]
        assert recorded == [(change.kind, change.is_undone, sorted(change.standing)) for change in self.changes]


@pytest.mark.slow
def test_every_undo_changes_nothing_or_gives_the_expected_tree(project):
    outcomes = {"undone": 0, "refused": 0}
    options = settings(max_examples=settings().max_examples // 5, stateful_step_count=30)
    with jobs.local_worker():
        run_state_machine_as_test(lambda: UndoMachine(project, outcomes), settings=options)
    assert min(outcomes.values()) >= 10, outcomes
