"""Landing a draft beside the owner's own work, in every state that a checkout can be in."""

import os
import subprocess

import pytest

from policies.refusal import Refusal
from repomcp_site.install.runtime import command_line
from tests.support.agents import sha
from tests.support.checkouts import Repo
from tests.support.drafts import finish, folder_of, land, listed, open_draft, owner_state
from tests.support.programs import require
from tests.support.servers import cli

LINES = "".join(f"line {number}\n" for number in range(1, 14))
WAYS = ["apply", "commit", "branch"]


@pytest.fixture
def ready(project):
    """A repository, and a ready draft that changes line 7 of a.py and adds new.py."""

    def make(files=None, policy="coding", repo=None):
        repo = project({"a.py": LINES, "key.pem": "hidden\n", **(files or {})}, policy, repo)
        space = open_draft(repo)
        assert space.edit("a.py", "line 7", "model").ok
        assert space.write_file(path="pkg/new.py", content="new\n").ok
        finish(space, commit_message="Fix line seven")
        return repo, space

    return make


def refused(repo, how, *options, match):
    """Checks that the landing is refused, and changes nothing."""
    before = owner_state(repo)
    with pytest.raises(Refusal, match=match):
        land(repo, how, *options)
    assert owner_state(repo) == before
    assert listed(repo)["state"] == "ready"
    assert not [name for name in os.listdir(repo / ".git") if name.startswith("repomcp")]


def test_apply_is_one_change_that_can_be_undone(ready):
    repo, _ = ready()
    repo.write({"a.py": LINES.replace("line 1\n", "owner\n")})
    before = owner_state(repo)
    folder = folder_of(repo)
    outcome = land(repo, "apply")
    assert (outcome["files"], outcome["commit"]) == (["a.py", "pkg/new.py"], None)
    assert (repo / "a.py").read_text() == LINES.replace("line 1\n", "owner\n").replace("line 7", "model")
    assert not folder.exists()
    assert repo.git("for-each-ref", "refs/repomcp") == ""
    cli("task", "undo", repo.name, "fix", "--change", outcome["change_id"])
    assert owner_state(repo) == before


def test_commit_keeps_staged_work_staged_and_unstaged_work_unstaged(project):
    repo = project({"a.py": LINES, "key.pem": "hidden\n"}, "coding")
    repo.write({"a.py": LINES.replace("line 1\n", "staged\n"), "untracked.py": "mine\n"})
    repo.git("add", "a.py")
    space = open_draft(repo)
    space.edit("a.py", "line 7", "model")
    finish(space, commit_message="Fix line seven")
    repo.write({"a.py": (repo / "a.py").read_text().replace("line 13", "unstaged")})
    (repo / ".git/hooks").mkdir(exist_ok=True)
    for hook in ("pre-commit", "post-commit", "reference-transaction", "post-index-change"):
        (repo / ".git/hooks" / hook).write_text("#!/bin/sh\ntouch hook-ran\n")
        (repo / ".git/hooks" / hook).chmod(0o755)
    outcome = land(repo, "commit")
    assert not (repo / "hook-ran").exists()

    def added(*arguments):
        return [line for line in repo.git(*arguments, "-U0").split("\n") if line[:1] == "+" and line[:3] != "+++"]

    assert (outcome["commit"], outcome["branch"]) == (repo.git("rev-parse", "HEAD"), "main")
    assert added("show") == ["+model"]
    assert added("diff", "--cached") == ["+staged"]
    assert added("diff") == ["+unstaged"]
    assert repo.git("ls-tree", "--name-only", "HEAD").split() == ["a.py", "key.pem"]
    assert repo.git("log", "-1", "--format=%an|%s|%(trailers)").strip() == (
        "Owner|Fix line seven|Assisted-by: developer link (through repomcp)"
    )
    repo.git("fsck", "--strict")


def test_a_branch_touches_neither_the_files_nor_the_index(ready):
    repo, _ = ready()
    head = repo.commit({"b.py": "later\n"})
    files, index, *_ = owner_state(repo)
    refused(repo, "branch", "--branch", "main", match="already exists")
    refused(repo, "branch", "--branch", "a b", match="not a valid branch name")
    assert land(repo, "branch", "--message", "Mine")["branch"] == "repomcp/fix"
    assert owner_state(repo)[:2] == (files, index)
    assert repo.git("log", "-1", "--format=%P %s", "repomcp/fix") == f"{head} Mine"
    assert repo.git("diff", "--name-only", "main", "repomcp/fix").split() == ["a.py", "pkg/new.py"]


def test_the_commit_has_the_tree_that_was_reviewed(ready):
    repo, space = ready()
    reviewed = listed(repo)["tree"]
    space.edit("a.py", "model", "later")
    refused(repo, "commit", "--tree", reviewed, match="has changed")
    space.undo()
    land(repo, "commit", "--tree", reviewed)
    assert repo.git("rev-parse", "HEAD^{tree}") == reviewed
    assert repo.git("status", "--short") == ""


@pytest.mark.parametrize("how", ["apply", "commit"])
@pytest.mark.parametrize("owners", [{"a.py": LINES.replace("line 7", "owner")}, {"a.py": None}, {"pkg": "a file\n"}])
def test_a_conflict_names_the_files_and_changes_nothing(ready, how, owners):
    repo, _ = ready()
    repo.write(owners)
    refused(repo, how, match=f"conflicts with your own changes to: '{next(iter(owners))}")


def test_an_ignored_file_of_the_owners_is_never_overwritten(ready):
    repo, _ = ready()
    repo.write({".git/info/exclude": "pkg/\n", "pkg/new.py": "the owner's\n"})
    refused(repo, "apply", match=r"pkg/new\.py")


def test_work_that_builds_on_an_untracked_file_can_only_be_applied(project):
    repo = project(policy="coding")
    repo.write({"notes.py": "mine\n"})
    space = open_draft(repo)
    space.edit("notes.py", "mine", "ours")
    finish(space)
    refused(repo, "commit", match="can't be separated from your uncommitted changes")
    land(repo, "apply")
    assert (repo / "notes.py").read_text() == "ours\n"


def test_the_work_follows_a_file_that_the_owner_renamed(ready):
    repo, _ = ready()
    repo.git("mv", "a.py", "moved.py")
    repo.commit()
    land(repo, "commit")
    assert "model" in (repo / "moved.py").read_text()
    assert repo.git("status", "--short") == ""


def test_what_lies_beyond_the_write_policy_lands_only_if_it_is_picked(ready):
    repo, space = ready({".github/ci.yml": "old\n"})
    Repo(folder_of(repo)).write({".github/ci.yml": "new\n", ".env": "SECRET\n", "key.pem": "replaced\n"})
    status = space.draft_status().json
    assert (status["outside_write_policy"], status["hidden_files_changed"]) == ([".github/ci.yml"], 2)
    refused(repo, "commit", "--only", ".env", match="no change to")
    outcome = land(repo, "commit", "--only", ".github/ci.yml", "--only", "pkg")
    assert (outcome["files"], outcome["left"]) == ([".github/ci.yml", "pkg/new.py"], [".env", "a.py", "key.pem"])
    assert repo.git("show", "HEAD:key.pem") == "hidden"


def test_the_patch_is_one_that_git_apply_takes(ready):
    repo, space = ready({"crlf.txt": "a\r\nb\r\n", "latin.txt": b"caf\xe9\n"})
    space.edit("crlf.txt", "b", "c")
    space.edit("latin.txt", "caf", "th")
    (folder_of(repo) / "image.bin").write_bytes(b"\0\1\2")
    patch = subprocess.run([*command_line(), "draft", "diff", repo.name, "fix"], capture_output=True, check=True)
    subprocess.run(["git", "apply"], input=patch.stdout, cwd=repo.path, check=True)
    for path in listed(repo)["files"]:
        assert (repo / path).read_bytes() == (folder_of(repo) / path).read_bytes()


def mid_merge(repo):
    repo.git("switch", "-qc", "side")
    repo.commit({"c.py": "side\n"})
    repo.git("switch", "-q", "main")
    repo.commit({"c.py": "main\n"})
    repo.git("merge", "side", check=False)


def mid_rebase(repo):
    mid_merge(repo)
    repo.git("merge", "--abort")
    repo.git("rebase", "side", check=False)


def failing_signer(repo):
    repo.git("config", "commit.gpgSign", "true")
    repo.git("config", "gpg.program", "false")


AWKWARD_STATES = {
    "merge is in progress": (mid_merge, ["apply", "branch"]),
    "rebase is in progress": (mid_rebase, ["apply", "branch"]),
    "HEAD is detached": (lambda repo: repo.git("switch", "-q", "--detach"), ["apply", "branch"]),
    "has locked the index": (lambda repo: repo.write({".git/index.lock": ""}), ["apply", "branch"]),
    "does not know who you are": (lambda repo: repo.git("config", "--unset", "user.email"), ["apply"]),
    "could not be signed": (failing_signer, ["apply"]),
}


@pytest.mark.parametrize("message", AWKWARD_STATES)
def test_an_awkward_state_works_or_is_explained(ready, message):
    prepare, working_ways = AWKWARD_STATES[message]
    repo, _ = ready()
    prepare(repo)
    for how in set(WAYS) - set(working_ways):
        refused(repo, how, match=message)
    assert land(repo, working_ways[-1])["files"] == ["a.py", "pkg/new.py"]


def test_a_commit_is_signed_if_the_owner_signs(ready, tmp_path):
    repo, _ = ready()
    subprocess.run([require("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    for name, value in {"commit.gpgSign": "true", "gpg.format": "ssh", "user.signingKey": tmp_path / "key"}.items():
        repo.git("config", name, value)
    land(repo, "commit")
    assert "BEGIN SSH SIGNATURE" in repo.git("cat-file", "commit", "HEAD")


@pytest.mark.parametrize("how", WAYS)
def test_a_repository_with_no_commit_works(project, how):
    repo = project({}, "coding")
    space = open_draft(repo)
    space.write_file(path="a.py", content="one\n")
    commit = land(repo, how)["commit"]
    assert (repo.git("show", f"{commit}:a.py") if commit else (repo / "a.py").read_text().strip()) == "one"


@pytest.mark.parametrize("attributes", ["* text eol=crlf\n", "* text=auto\n", "*.txt ident\n", "* -text\n"])
def test_line_ends_give_the_blobs_that_git_add_would(project, attributes):
    repo = project({".gitattributes": attributes, "a.txt": "$Id$\r\n" + LINES.replace("\n", "\r\n")}, "coding")
    (repo / "a.txt").unlink()
    repo.git("checkout", "a.txt")
    space = open_draft(repo)
    assert (folder_of(repo) / "a.txt").read_bytes() == (repo / "a.txt").read_bytes()
    space.edit("a.txt", "line 7", "model")
    space.write_file(path="new.txt", content="x\r\ny\r\n")
    land(repo, "commit")
    assert repo.git("show", "--numstat", "--format=").split() == ["1", "1", "a.txt", "2", "0", "new.txt"]
    for path in ("a.txt", "new.txt"):
        assert repo.git("rev-parse", f"HEAD:{path}") == repo.git("hash-object", path)


def test_lfs_files_are_there_and_are_never_committed_unfiltered(ready, tmp_path):
    require("git-lfs")
    repo = Repo.create(tmp_path / "lfs")
    repo.git("lfs", "install", "--local")
    repo.commit({".gitattributes": "*.dat filter=lfs -text\n", "a.py": LINES, "kept.dat": "1\n", "gone.dat": "2\n"})
    repo, space = ready(repo=repo)
    assert space.read_file(path="kept.dat").lines[1:] == ["1\t1"]
    space.edit("kept.dat", "1", "3")
    space.apply_changes(changes=[{"op": "delete", "path": "gone.dat", "expected_sha256": sha("2\n")}])
    refused(repo, "commit", match=r"filter such as LFS.*kept\.dat")
    land(repo, "commit", "--only", "a.py", "--only", "gone.dat")
    assert repo.git("show", "--name-only", "--format=").split() == ["a.py", "gone.dat"]
    assert repo.git("status", "--short") == ""
