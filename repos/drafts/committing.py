"""Writes a landed draft to the owner's repository: its objects, its commit, a ref and the index."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from policies.base.text import quoted
from policies.refusal import Code, Refusal
from repos.checkout import Checkout
from repos.drafts.store import Entry, Store
from repos.drafts.tree import KEEP_REFS
from repos.git.location import Location
from repos.git.program import Git, split_records
from repos.git.status import current_branch
from repos.git.writing import GitFailed, GitWriter, join_records

_IDENTITY_PREFIXES = ("GIT_AUTHOR_", "GIT_COMMITTER_")
# The option that sets each mark, and the tags by which `git ls-files -v` shows it.
_INDEX_MARKS = {"--skip-worktree": ("S", "s"), "--assume-unchanged": ("h", "s")}


class OwnerRepository:
    def __init__(self, source: Checkout) -> None:
        self._reader = source.git
        self._git = GitWriter.for_checkout(source.git)

    def require_identity(self) -> None:
        for variable in ("GIT_AUTHOR_IDENT", "GIT_COMMITTER_IDENT"):
            if self._as_owner.run_unchecked("var", variable).code != 0:
                remedy = "Set user.name and user.email with git config, then land the draft again."
                raise Refusal(Code.CONFLICT, f"Git does not know who you are, so nothing was changed. {remedy}")

    def require_new_branch(self, name: str) -> None:
        is_valid = name.isprintable() and self._git.run_unchecked("check-ref-format", f"refs/heads/{name}").code == 0
        if not is_valid or name.startswith("-") or name in ("HEAD", "@"):
            raise Refusal(Code.INVALID_ARGUMENT, f"{quoted(name)} is not a valid branch name. Choose another.")
        # The current branch has no ref until its first commit.
        if self.commit_at(f"refs/heads/{name}") or name == current_branch(self._reader):
            raise Refusal(Code.CONFLICT, f"The branch {quoted(name)} already exists. Choose another name.")

    def commit_at(self, ref: str) -> str:
        """Returns the commit that a ref names, or "" if it names none."""
        return self._git.run_unchecked("rev-parse", "-q", "--verify", f"{ref}^{{commit}}").output.decode().strip()

    def contains(self, ref: str, commit: str) -> bool:
        return self._git.run_unchecked("merge-base", "--is-ancestor", commit, ref).code == 0

    def create_commit(self, store: Store, *, trees: list[str], parent: str, message: str) -> str:
        """Copies the trees from the store, and commits the first as the owner, signed if they sign. No ref moves."""
        self._git.run("unpack-objects", "-q", stdin=store.pack(trees, beyond=parent))
        signs = self._reader.is_set("commit.gpgsign")
        options = ["-p", parent] if parent else []
        if signs:
            options.append("-S")
        try:
            return self._as_owner.text("commit-tree", *options, trees[0], stdin=message.encode())
        except GitFailed as failure:
            problem = "The commit could not be signed" if signs else "The commit could not be made"
            remedy = "Check that git commit works here without a prompt, then land the draft again."
            raise Refusal(Code.UNAVAILABLE, f"{problem} ({failure.detail}). Nothing was changed. {remedy}") from None

    def move_ref(self, ref: str, *, old: str, new: str, reason: str) -> None:
        """Moves or creates a ref, if it is still at `old`. An empty `old` means that it must not exist."""
        try:
            self._as_owner.run("update-ref", "-m", reason, ref, new, old)
        except GitFailed as failure:
            problem = f"The branch could not be updated ({failure.detail})."
            raise Refusal(Code.CONFLICT, f"{problem} Nothing was changed. Land the draft again.") from None

    def catch_up_index(self, *, old: str, new: str) -> None:
        """Moves the index from one commit to the next, unless it has staged changes in a file that differs."""
        old = old or self._git.text("hash-object", "-t", "tree", "--stdin")
        self._git.run_unchecked("read-tree", "-m", "-i", old, new)

    @property
    def _as_owner(self) -> GitWriter:
        """Git with the owner's environment, which a signing program needs to reach its agent."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_IDENTITY_PREFIXES) or not name.startswith(("GIT_", "LC_"))
        }
        # Without this, Git would invent an address from the machine's name.
        return self._git.with_environment(**inherited).with_config({"user.useConfigOnly": "true"})


class IndexUpdate:
    """Replaces the owner's index as Git does, through index.lock, in steps that can be finished after a crash.

    The lock is a hard link to our prepared index, so we can always tell it from the lock of a running Git.
    """

    def __init__(self, source: Checkout, landing_id: str) -> None:
        git_dir = Path(source.tree.location.git_dir)
        self._git = GitWriter.for_checkout(source.git)
        self._index = git_dir / "index"
        self._lock = git_dir / "index.lock"
        self.prepared = git_dir / f"repomcp-index-{landing_id}"
        self._original = b""

    def copy(self) -> None:
        """Starts the prepared index as a copy of the current one."""
        if self._lock.exists():
            raise _index_locked()
        if self._index.exists():
            shutil.copy2(self._index, self.prepared)
            self._original = self.prepared.read_bytes()

    def edit(self, store: Store, changes: Mapping[str, Entry | None]) -> None:
        """Replaces these entries. Each keeps the marks by which the owner has Git overlook their local edits."""
        git = self._git.with_environment(GIT_INDEX_FILE=str(self.prepared))
        tags = {record[2:]: record[0] for record in split_records(git.run("ls-files", "-v", "-z"))}
        git.run("update-index", "-z", "--index-info", stdin=store.index_info(changes))
        for option, marked_tags in _INDEX_MARKS.items():
            if paths := [path for path, entry in changes.items() if entry and tags.get(path) in marked_tags]:
                git.run("update-index", option, "-z", "--stdin", stdin=join_records(paths))

    def lock(self) -> bool:
        """Takes index.lock. Returns False if the index has changed since it was copied."""
        try:
            os.link(self.prepared, self._lock)
        except FileExistsError:
            raise _index_locked() from None
        except OSError as error:
            problem = f"The index could not be locked with a hard link ({error.strerror}), so nothing was changed."
            raise Refusal(Code.UNAVAILABLE, f"{problem} Apply the draft, or land it as a branch.") from None
        return (self._index.read_bytes() if self._index.exists() else b"") == self._original

    @property
    def holds_lock(self) -> bool:
        return self._lock.exists() and self.prepared.exists() and self._lock.samefile(self.prepared)

    def finish(self) -> None:
        if self.holds_lock:
            self._lock.rename(self._index)
        self.abandon()

    def abandon(self) -> None:
        if self.holds_lock:
            self._lock.unlink()
        self.prepared.unlink(missing_ok=True)
        Path(f"{self.prepared}.lock").unlink(missing_ok=True)


def release_commits(location: Location, draft_id: str) -> None:
    """Removes the refs that kept a draft's base commits from `git gc`."""
    git = GitWriter.for_checkout(Git(location))
    commands = git.run("for-each-ref", "--format=delete %(refname)", f"{KEEP_REFS}/{draft_id}/")
    if commands:
        git.run("update-ref", "--stdin", stdin=commands)


def _index_locked() -> Refusal:
    remedy = "Wait for it, or delete .git/index.lock if none is running, then land the draft again."
    return Refusal(Code.BUSY, f"Another Git command has locked the index, so nothing was changed. {remedy}")
