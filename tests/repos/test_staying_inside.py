import os
import shutil
import threading

import pytest

from tests.support.agents import Agent, sha
from tests.support.checkouts import FORGE_TOKEN, Repo

EVERYTHING = {"dotfiles": ["**"], "write": {"include": ["**"]}}


def everything_seen(space):
    replies = [space.glob(pattern="**"), space.grep(pattern="."), space.git_status(), space.git_diff(), space.git_log()]
    return "\n".join(line for reply in replies for line in space.whole(reply))


def test_a_sibling_and_a_parent_are_out_of_reach(project, tmp_path):
    Repo.create(tmp_path / "app-old", {"marker": "MARKER"})
    (tmp_path / "marker").write_text("MARKER")
    space = Agent().open(project(repo=Repo.create(tmp_path / "app", {"a.py": ""})).name)
    for path in ("../marker", "../app-old/marker", f"{tmp_path}/app-old/marker", f"{tmp_path}/app/../marker"):
        assert space.read_file(path=path).code == space.glob(pattern=path).code == "INVALID_ARGUMENT"


def test_links_are_never_followed(coding, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("MARKER\n")
    repo, space = coding({"a.py": "one\n", ".env": "MARKER\n"})
    (repo / "link").symlink_to(tmp_path / "outside/file")
    (repo / "folder").symlink_to(tmp_path / "outside")
    (repo / "inner").symlink_to(".env")
    os.link(tmp_path / "outside/file", repo / "hard")
    for path in ("link", "folder/file", "inner", "hard"):
        assert space.read_file(path=path).code == "NOT_FOUND"
        assert space.write_file(path=path, content="x", expected_sha256=sha("MARKER\n")).refused
    assert space.write_file(path="folder/new", content="x").refused
    assert space.glob(pattern="**").lines == ["a.py"]
    assert "MARKER" not in everything_seen(space)
    repo.commit({"hard": None})
    assert "MARKER" not in everything_seen(space) + space.git_diff(base_ref="HEAD~1").ok
    assert space.read_file(path="link", ref="HEAD").code == "NOT_FOUND"
    assert os.listdir(tmp_path / "outside") == ["file"]


def test_a_link_swapped_in_during_calls_is_not_followed(coding, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("MARKER\n")
    (tmp_path / "outside/MARKER").write_text("")
    repo, space = coding({"folder/file": "inside\n"})
    (repo / "link").symlink_to(tmp_path / "outside")
    stop, seen = threading.Event(), []

    def swap():
        while not stop.wait(0.0003):
            for old, new in (("folder", "aside"), ("link", "folder"), ("aside", "link")):
                try:
                    os.rename(repo / old, repo / new)
                except OSError:
                    shutil.rmtree(repo / new, ignore_errors=True)

    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        for number in range(100):
            seen += [space.read_file(path="folder/file"), space.grep(pattern="."), space.glob(pattern="**")]
            space.write_file(path=f"folder/new{number}", content="x")
    finally:
        stop.set()
        swapper.join()
    assert not [reply.text for reply in seen if "MARKER" in reply.text]
    assert any("inside" in reply.text for reply in seen)
    assert sorted(os.listdir(tmp_path / "outside")) == ["MARKER", "file"]


def test_a_denied_read_looks_like_a_missing_file(reading):
    repo, space = reading({"a.py": "", ".ENV": "x", ".gitignore": "*.log\n", "kept.log": "tracked\n"}, EVERYTHING)
    repo.write({"ignored.log": "x"})
    texts = {
        space.read_file(path=path).text.replace(path, "")
        for path in (".ENV", ".GIT/config", ".git", "ignored.log", "nope")
    }
    assert len(texts) == 1 and texts.pop().startswith("NOT_FOUND")
    assert space.glob(pattern="**").lines == [".gitignore", "a.py", "kept.log"]


def test_a_tracked_denied_file_is_absent_from_history(reading):
    moved = "".join(f"setting {number}\n" for number in range(20))
    repo, space = reading(
        {"a.py": "one\n", "MARKER.pem": "MARKER one\n", "old-MARKER.key": moved, "open.txt": "x\n" * 9}
    )
    repo.commit({"MARKER.pem": "MARKER two\n"}, "MARKER in a commit of hidden files")
    repo.git("mv", "old-MARKER.key", "settings.txt")
    repo.git("mv", "open.txt", "new-MARKER.key")
    repo.write({"MARKER.pem": "MARKER three\n"})
    assert space.git_status().lines[1:] == ["D  open.txt", "A  settings.txt"]
    seen = everything_seen(space)
    repo.commit(message="Move")
    seen += space.git_diff(base_ref="HEAD~2", head_ref="HEAD").ok + space.git_blame(path="settings.txt").ok
    seen += space.git_log(path="settings.txt").ok + space.git_log(query="marker").ok
    assert "MARKER" not in seen and "settings.txt (added" in seen
    assert space.git_log(path="MARKER.pem").text == space.git_log(path="nope").text
    assert space.git_diff(base_ref="HEAD~2", path="MARKER.pem").text == "-- no changes"
    assert space.git_blame(path="MARKER.pem").code == space.read_file(path="MARKER.pem", ref="HEAD").code == "NOT_FOUND"


def test_history_is_masked_and_hides_what_is_ignored_now(reading):
    repo, space = reading({"a.py": f"x = '{FORGE_TOKEN}'\n", "local.cfg": "MARKER\n"})
    repo.git("rm", "-q", "--cached", "local.cfg")
    repo.commit({".gitignore": "local.cfg\n", "a.py": "x = None\n"}, f"Remove {FORGE_TOKEN}")
    seen = space.git_diff(base_ref="HEAD~1").ok + space.git_log().ok + space.read_file(path="a.py", ref="HEAD~1").ok
    assert FORGE_TOKEN[4:] not in seen and "local.cfg (" not in seen and "MARKER" not in seen
    assert space.git_log(query=FORGE_TOKEN[:10]).text == "-- no commits"
    assert space.read_file(path="local.cfg", ref="HEAD~1").code == "NOT_FOUND"


def test_a_ref_is_a_reachable_commit(reading):
    repo, space = reading({"a.py": "one\n", ".env": "MARKER", ".gitignore": "*.log\n"})
    dropped = repo.commit({"a.py": "MARKER\n"})
    repo.git("reset", "-q", "--hard", "HEAD~1")
    repo.write({"a.py": "MARKER\n", "x.log": "MARKER"})
    repo.git("stash", "-a", "-q")
    blob, tree = repo.git("rev-parse", "HEAD:.env"), repo.git("rev-parse", "HEAD^{tree}")
    for ref in (
        "--stat",
        "--output=x",
        "HEAD:.env",
        blob,
        tree,
        "stash",
        "stash^3",
        dropped,
        "HEAD@{1}",
        ":/First",
        "a..b",
    ):
        replies = [space.read_file(path="a.py", ref=ref), space.git_log(ref=ref), space.git_diff(base_ref=ref)]
        assert [reply.code for reply in [*replies, space.git_diff(head_ref=ref)]] == ["NOT_FOUND"] * 4, ref
    repo.git("tag", "-a", "-m", "Kept", "v1", dropped)
    assert space.read_file(path="a.py", ref="v1").lines[1] == "1\tMARKER"


@pytest.mark.parametrize("included", [False, True])
def test_a_repositorys_config_runs_nothing(reading, tmp_path, included):
    repo, space = reading({"a.py": "one\n", ".gitattributes": "* filter=a.b diff=d\n"})
    repo.commit({"a.py": "two\n"})
    script = tmp_path / "script"
    script.write_text(f"#!/bin/sh\ntouch {tmp_path}/marker\ncat\n")
    script.chmod(0o755)
    shutil.copy(script, repo / ".git/hooks/post-index-change")
    if included:
        repo.git("config", "include.path", "more")
        space.git_status()
    keys = "core.fsmonitor core.pager pager.log filter.a.b.clean filter.a.b.smudge diff.d.textconv diff.d.command"
    for key in (*keys.split(), "diff.external", "gpg.program"):
        repo.git("config", "--file", ".git/more" if included else ".git/config", key, script)
    repo.write({"a.py": "six\n"})
    seen = (
        everything_seen(space) + space.git_blame(path="a.py").ok + space.git_diff(base_ref="HEAD~1", head_ref="HEAD").ok
    )
    assert "+six" in seen and not (tmp_path / "marker").exists()
    repo.git(
        "diff",
        "--no-ext-diff",
        "--no-textconv",
        GIT_CONFIG_COUNT="1",
        GIT_CONFIG_KEY_0="core.fsmonitor",
        GIT_CONFIG_VALUE_0="",
    )
    assert (tmp_path / "marker").exists(), "Plain Git does run it."


def test_a_repointed_checkout_is_refused(reading, tmp_path):
    other = Repo.create(tmp_path / "other", {"a.py": "MARKER\n"})
    repo, space = reading()
    shutil.rmtree(repo / ".git")
    (repo / ".git").write_text(f"gitdir: {other.path}/.git\n")
    replies = [
        space.read_file(path="a.py", ref="HEAD"),
        space.git_log(),
        Agent().call("workspace_open", repository=repo.name),
    ]
    assert {reply.code for reply in replies} == {"FORBIDDEN"}


def test_our_own_state_is_hidden_inside_a_checkout(project, tmp_path):
    space = Agent().open(project(repo=Repo.create(tmp_path), policy=EVERYTHING).name)
    assert (tmp_path / "state/keys.json").exists()
    assert space.read_file(path="state/keys.json").code == "NOT_FOUND"
    assert space.glob(pattern="**").text == "-- no matches"
