import shutil

from hypothesis import given
from hypothesis import strategies as st

from repos.checkout.worktree import WorkingTree
from repos.git.location import locate
from tests.support.checkouts import Repo

FILES = ["a", "b.c", "A", "a b", "#a", "!a", "d/a", "d/b.c", "d/e/a", "d/e/d/b.c", "e/d/a", "e/ab", "ad/a"]
LITERALS = ["a", "b", "d", "e", ".c", "/", "/"]
WILDCARDS = ["*", "**", "?", "[a-c]", "[!a]", "[[:upper:]]"]
SPECIAL_CHARACTERS = ["\\", " ", "#", "!", "[", "]"]

patterns = st.lists(st.sampled_from(LITERALS + WILDCARDS + SPECIAL_CHARACTERS), min_size=1, max_size=4).map("".join)
negations = st.sampled_from(["", "", "!"])
ignore_lines = st.tuples(negations, patterns).map("".join)
ignore_files = st.lists(ignore_lines, max_size=4).map(lambda lines: "\n".join(lines) + "\n")


def test_we_hide_exactly_what_git_ignores(tmp_path):
    repo = Repo.create(tmp_path)
    repo.write(dict.fromkeys(FILES, ""))
    repo.git("add", "d/e/a")
    tree = WorkingTree(locate(str(repo.path)))

    @given(ignore_files, ignore_files, ignore_files)
    def check(top, nested, exclude):
        repo.write({".gitignore": top, "d/.gitignore": nested, ".git/info/exclude": exclude})
        by_git = set(repo.git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")) - {""}
        assert set(tree.listing().paths.all) == by_git
        assert {path for path in FILES if not tree.is_ignored(path)} == by_git & set(FILES)

    check()


def test_the_users_global_excludes_hide_nothing(reading, tmp_path):
    repo, space = reading()
    (tmp_path / "excludes").write_text("*.txt\n")
    repo.git("config", "core.excludesFile", tmp_path / "excludes")
    repo.write({"notes.txt": "x"})
    assert space.glob(pattern="*.txt").lines == ["notes.txt"]


def test_the_listing_follows_moves_and_replacements_of_folders(reading):
    repo, space = reading({"a/b/one": "", "c/two": ""})
    (repo / "a").rename(repo / "z")
    (repo / "c").rename(repo / "a")
    assert space.glob(pattern="**").lines == ["a/two", "z/b/one"]
    shutil.rmtree(repo / "z/b")
    repo.write({"z/b/three": "", "a/four": ""})
    assert space.glob(pattern="**").lines == ["a/four", "a/two", "z/b/three"]
    repo.write({"z/b/five": "", ".gitignore": "a/\n"})
    assert space.glob(pattern="**").lines == [".gitignore", "z/b/five", "z/b/three"]
    repo.git("add", "-f", "a/two")
    assert "a/two" in space.glob(pattern="**").lines
