"""Whatever the owner and the model edit, syncing and landing agree with Git's own three-way merge."""

from collections import Counter

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from policies.refusal import Refusal
from repos.drafts.landing import LandingConflict
from repos.drafts.store import Merge, Store
from tests.support.drafts import folder_of, land, open_draft, owner_state
from tests.support.random_edits import FIRST_PATHS, Edit, edits, files_at, files_in, make_edit, merged_by_git, new_text

WAYS = ["sync", "apply", "commit", "branch"]
owner_edits = st.tuples(edits, st.sampled_from(["committed", "staged", "unstaged"]))


class Trial:
    """One repository and one draft, each edited. Each method is one way to merge them, and returns how it went."""

    def __init__(self, project, before, in_draft, after):
        self.repo = project({**{path: new_text() for path in FIRST_PATHS}, "key.pem": "hidden\n"}, "coding")
        self.repo.write({".env": "SECRET\n"})
        self._edit_as_owner(before)
        self.first_head = files_at(self.repo, "HEAD")
        self.base = files_in(self.repo.path)
        self.space = open_draft(self.repo)
        self.folder = folder_of(self.repo)
        assert files_in(self.folder) == self.base
        for edit in in_draft:
            make_edit(self.folder, edit)
        self.draft = files_in(self.folder)
        self._edit_as_owner(after)
        self.files = files_in(self.repo.path)
        self.staged = files_at(self.repo, self.repo.git("write-tree"))
        self.head = files_at(self.repo, "HEAD")
        self.untouched = owner_state(self.repo)

    def sync(self):
        expected = self._merged(self.files)
        conflicts = self.space.draft_sync().json["conflicts"]
        synced = files_in(self.folder)
        assert bool(conflicts) == (expected is None)
        assert conflicts or synced == expected
        assert lines_of(self.files) - lines_of(self.base) <= lines_of(synced)
        assert lines_of(self.draft) - lines_of(self.base) <= lines_of(synced)
        assert owner_state(self.repo) == self.untouched
        status = self.space.draft_status().json
        assert (status["behind"], set(status["files"])) == (
            0,
            {path for path, _ in synced.items() ^ self.files.items()},
        )
        return "conflict" if conflicts else "merged"

    def apply(self):
        expected = self._merged(self.files)
        if expected is None or self.draft == self.base:
            return self._refused("apply", is_conflict=expected is None)
        land(self.repo, "apply")
        self._check_files(expected)
        assert owner_state(self.repo)[1:] == self.untouched[1:]
        return "merged"

    def commit(self):
        files, head, staged = map(self._merged, (self.files, self.head, self.staged))
        if None in (files, head, staged) or head == self.head:
            return self._refused("commit", is_conflict=files is None or head != self.head)
        land(self.repo, "commit")
        self._check_files(files)
        assert (files_at(self.repo, "HEAD^"), files_at(self.repo, "HEAD")) == (self.head, head)
        assert files_at(self.repo, self.repo.git("write-tree")) == staged
        assert self.repo.git("show", "HEAD:key.pem") == "hidden"
        self.repo.git("fsck", "--strict")
        return "merged"

    def branch(self):
        parent = self.first_head if self._merged(self.head) is None else self.head
        expected = self._merged(parent)
        if expected in (None, parent):
            return self._refused("branch", is_conflict=expected is None)
        commit = land(self.repo, "branch")["commit"]
        assert (files_at(self.repo, f"{commit}^"), files_at(self.repo, commit)) == (parent, expected)
        assert owner_state(self.repo)[:2] == self.untouched[:2]
        self.repo.git("fsck", "--strict")
        return "merged"

    def _edit_as_owner(self, steps):
        for edit, how_far in steps:
            make_edit(self.repo.path, edit)
            if how_far != "unstaged":
                self.repo.git("add", "-A", "--", ":!.env")
            if how_far == "committed":
                self.repo.git("commit", "-q", "--allow-empty", "-m", "Change")

    def _merged(self, owners):
        return merged_by_git(self.repo.path.parent / "scratch", self.base, self.draft, owners)

    def _refused(self, how, *, is_conflict):
        """Checks that the landing is refused, for a conflict or for having nothing to land, and changes nothing."""
        try:
            land(self.repo, how)
        except Refusal as refusal:
            assert isinstance(refusal, LandingConflict) == is_conflict, refusal
            assert "~" not in refusal.message
        else:
            raise AssertionError("It landed.")
        assert owner_state(self.repo) == self.untouched
        assert files_in(self.folder) == self.draft
        return "conflict" if is_conflict else "nothing"

    def _check_files(self, expected):
        landed = files_in(self.repo.path)
        assert landed == expected
        assert lines_of(self.files) - lines_of(self.base) <= lines_of(landed)
        assert ((self.repo / ".env").read_text(), (self.repo / "key.pem").read_text()) == ("SECRET\n", "hidden\n")


def lines_of(files):
    return {line for file in files.values() for line in file.text.splitlines()}


@pytest.mark.slow
@pytest.mark.parametrize("how", WAYS)
def test_random_edits_merge_as_git_merges_them(project, how):
    outcomes = Counter()

    @settings(max_examples=settings().max_examples // 5, phases=[Phase.generate])
    @given(
        st.lists(owner_edits, max_size=3), st.lists(edits, min_size=2, max_size=4), st.lists(owner_edits, max_size=4)
    )
    def check(before, in_draft, after):
        outcomes[getattr(Trial(project, before, in_draft, after), how)()] += 1

    check()
    assert outcomes["merged"]


def changing(line):
    return Edit("change", 0, line, "")


@pytest.mark.parametrize("how", WAYS)
def test_the_comparison_fails_when_the_merge_takes_the_drafts_side(project, monkeypatch, how):
    trial = Trial(project, [], [changing(0)], [(changing(9), "committed")])
    monkeypatch.setattr(Store, "merge", lambda store, *, base, draft, checkout: Merge(draft, []))
    with pytest.raises(AssertionError):
        getattr(trial, how)()


@pytest.mark.parametrize("how", ["sync", "commit"])
def test_a_file_where_the_other_side_has_a_folder_is_a_conflict(project, how):
    trial = Trial(project, [], [Edit("add", 0, 0, "d")], [(Edit("add", 0, 0, "d/z"), "unstaged")])
    assert getattr(trial, how)() == "conflict"
