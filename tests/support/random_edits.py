"""Random edits to a folder, and Git's own merge of folders, to compare a draft's merges with."""

import itertools
import shutil
import subprocess
from typing import NamedTuple

from hypothesis import strategies as st

from tests.support.checkouts import Repo

FIRST_PATHS = ["a", "b", "d/x", "d/y", "é f"]
# These include files where FIRST_PATHS has a folder, and the reverse.
_PATHS = [*FIRST_PATHS, "c", "d", "a/x", "d/z", "e/x"]
_KINDS = ["change", "change", "change", "add", "delete", "rename", "rename folder", "mode"]
_LINES = 12
_line_numbers = itertools.count()


class Edit(NamedTuple):
    kind: str
    # Which of the existing files it applies to.
    file_number: int
    line: int
    target: str


class File(NamedTuple):
    is_executable: bool
    text: str


edits = st.builds(Edit, st.sampled_from(_KINDS), st.integers(0, 4), st.integers(0, _LINES - 1), st.sampled_from(_PATHS))


def new_text(lines=_LINES):
    """Returns lines that occur nowhere else."""
    return "".join(f"line {next(_line_numbers)} of this test\n" for _ in range(lines))


def files_in(folder):
    """Returns the folder's files, without Git's and those that a draft is not given."""
    entries = Repo(folder).snapshot().items()
    return {
        path: File(bool(mode & 0o100), data.decode())
        for path, (mode, data) in entries
        if data is not None and path not in (".git", ".env", "key.pem")
    }


def files_at(repo, tree):
    """Like `files_in`, for a commit or a tree."""
    records = [record.split(maxsplit=3) for record in repo.git("ls-tree", "-rz", tree).split("\0")[:-1]]
    return {
        path: File(mode == "100755", repo.git("cat-file", "blob", blob) + "\n")
        for mode, _, blob, path in records
        if path != "key.pem"
    }


def make_edit(folder, edit):
    paths = sorted(files_in(folder))
    if edit.kind == "add" or len(paths) < 2:
        _make_room(folder, edit.target).write_text(new_text())
        return
    file = folder / paths[edit.file_number % len(paths)]
    if edit.kind == "change":
        lines = file.read_text().splitlines(keepends=True)
        lines[edit.line] = new_text(1)
        file.write_text("".join(lines))
    elif edit.kind == "delete":
        file.unlink()
    elif edit.kind == "mode":
        file.chmod(file.stat().st_mode ^ 0o111)
    elif edit.kind == "rename":
        file.rename(folder / "moving").rename(_make_room(folder, edit.target))
    elif (folder / "d").is_dir():
        (folder / "d").rename(_make_room(folder, "e"))
    for emptied in folder.iterdir():
        if emptied.is_dir() and not any(emptied.iterdir()):
            emptied.rmdir()


def _make_room(folder, path):
    target = folder / path
    if target.is_dir():
        shutil.rmtree(target)
    if target.parent.is_file():
        target.parent.unlink()
    target.parent.mkdir(exist_ok=True)
    return target


def merged_by_git(scratch, base, draft, owners):
    """Runs `git merge` in a new repository. Returns the merged files, or None if there is a conflict."""
    shutil.rmtree(scratch, ignore_errors=True)
    repo = Repo.create(scratch)
    stream = _commit("base", base, "") + _commit("draft", draft, "base") + _commit("owners", owners, "base")
    subprocess.run(["git", "fast-import", "--quiet"], input=stream.encode(), cwd=scratch, check=True)
    repo.git("switch", "-q", "draft")
    repo.git("merge", "--no-edit", "owners", check=False)
    is_merged = repo.git("rev-list", "--count", "HEAD..owners") == "0"
    assert is_merged or (repo / ".git/MERGE_HEAD").exists()
    return files_in(scratch) if is_merged else None


def _commit(branch, files, parent):
    stream = f"commit refs/heads/{branch}\ncommitter T <t@example.invalid> 1 +0000\ndata {len(branch)}\n{branch}\n"
    if parent:
        stream += f"from refs/heads/{parent}\ndeleteall\n"
    for path, file in files.items():
        stream += f"M {755 if file.is_executable else 644} inline {path}\ndata {len(file.text)}\n{file.text}\n"
    return stream
