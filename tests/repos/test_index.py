import os
import shutil
import time
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.audit import CLI
from policies.rules.document import PolicyDocument
from policies.rules.presets import READ_ONLY
from repomcp_site.maintenance.indexing import keep_indexes
from repos.checkout import Checkout, registry
from repos.index.reader import store_of
from repos.index.upkeep import update_index
from repos.index.view import view_of
from repos.queries.search import grep
from repos.system.watcher import Watcher
from tests.support.agents import Agent
from tests.support.checkouts import FORGE_TOKEN
from tests.support.patterns import FILLER, contents, expressions
from tests.support.servers import cli


def index(repo):
    # A file that was saved this instant is left for later.
    time.sleep(0.03)
    return cli("repo", "index", repo.name)


@pytest.fixture
def reads(monkeypatch):
    paths, real = [], Checkout.read_listed_bytes
    monkeypatch.setattr(Checkout, "read_listed_bytes", lambda checkout, path: paths.append(path) or real(checkout, path))
    return paths


@pytest.mark.parametrize("pattern", ["needle", r"(?i)NEE[dx]LE_\w+", "(absent|needle)_one", r"^def\s+needle"])
def test_grep_reads_only_the_files_that_can_match(reading, reads, pattern):
    repo, space = reading({**FILLER, "z.py": "def needle_one(): pass\n"})
    assert (cli("status")["repositories"][0]["index"], index(repo)["index"]) == ("none", "ready")
    assert space.grep(pattern=pattern).files == reads == ["z.py"]


def test_a_phrase_is_narrowed_by_its_whole_words(reading, reads):
    repo, space = reading({**FILLER, "a.py": "# page default no fork\n", "z.py": "# A Page Fault for us\n"})
    index(repo)
    assert space.grep(pattern="age fault fo", case_sensitive=False).files == reads == ["z.py"]


@pytest.mark.parametrize("watcher", ["working", "absent", "overflowing"])
def test_no_answer_is_stale(reading, monkeypatch, watcher):
    if watcher == "absent":
        monkeypatch.setattr(Watcher, "watch", lambda *_: False)
    repo, space = reading({"a.py": "def alpha(): pass\n", "gone.py": "alpha\n", "noise/0": ""})
    index(repo)
    for number in range(9000 if watcher == "overflowing" else 0):
        (repo / f"noise/{number % 2}").write_bytes(b"")
    repo.write({"a.py": "def other(): pass\n", "gone.py": None, "new/b.py": "def alpha(): pass\n"})
    defined = space.symbols(operation="definition", symbol="alpha")
    assert (
        space.grep(pattern="alpha").files == defined.files == space.fast_context(prompt="alpha").files == ["new/b.py"]
    )
    index(repo)
    repo.git("stash", "-uq")
    assert space.grep(pattern="alpha").files == ["a.py", "gone.py"]


@pytest.mark.parametrize("damage", ["deleted", "overwritten", "truncated"])
def test_a_damaged_index_changes_no_answer_and_is_built_again(reading, damage):
    repo, space = reading({**FILLER, "a.py": "def needle(): pass\n"})
    store = store_of(repo.record.location)
    index(repo)
    ask = lambda: [
        space.grep(pattern="needle").ok,
        space.symbols(operation="search", symbol="needl").ok,
        space.fast_context(prompt="needle").ok,
    ]
    before = ask()
    for path in store.folder.glob("index-*.sqlite3"):
        path.write_bytes(b"x" * path.stat().st_size if damage == "overwritten" else path.read_bytes()[:5000])
    if damage == "deleted":
        shutil.rmtree(store.folder)
    assert ask() == before
    assert index(repo)["index"] == "ready" and ask() == before


def test_worktrees_and_commits_share_content_and_no_secret_is_kept(project, tmp_path):
    repo = project({"a.py": f"token = '{FORGE_TOKEN}'\n", ".env": "hiddenword\n"})
    repo.git("worktree", "add", "-q", tmp_path / "side")
    index(repo)
    update_index(side := registry.open_checkout(repo.record, registry.find_worktree(repo.record, "side")))
    for checkout in (side, side.at(repo.git("rev-parse", "HEAD"))):
        assert (view_of(checkout).unknown, view_of(checkout).content_of("a.py")) == ([], 1)
    stored = b"".join(path.read_bytes() for path in store_of(repo.record.location).folder.iterdir())
    assert b"token" in stored and b"hiddenword" not in stored and b"a1b2" not in stored.lower()


names = st.sampled_from(["a", "b.py", "d/a", "d/b.py"])
policies = st.fixed_dictionaries({"exclude": st.lists(st.sampled_from(["d", "a"]), max_size=1), "mask": st.booleans()})
events = (
    st.tuples(names, contents) | st.tuples(names, names | st.none()) | policies | st.just("index") | st.just("index")
)


def test_indexed_grep_equals_a_plain_scan(project):
    repo, agent = project({}), Agent()

    @settings(max_examples=settings().max_examples // 2)
    @given(
        st.lists(events, min_size=3, max_size=7),
        st.lists(st.tuples(expressions | st.just("ghp_a1"), st.booleans()), min_size=4, max_size=4),
    )
    def check(happenings, searches):
        for event in happenings:
            _happen(repo, event)
        space = agent.open(repo.name)
        for pattern, case_sensitive in searches:
            indexed = space.grep(pattern=pattern, case_sensitive=case_sensitive)
            with pytest.MonkeyPatch.context() as monkeypatch:
                monkeypatch.setattr(grep, "_from_index", lambda *_: None)
                assert indexed == space.grep(pattern=pattern, case_sensitive=case_sensitive)

    check()


def _happen(repo, event):
    if event == "index":
        time.sleep(0.025)
        update_index(registry.open_checkout(registry.get_repository(repo.name)))
    elif isinstance(event, dict):
        keys = {"read": {"include": ["**"], "exclude": event["exclude"]}, "mask_secrets": event["mask"]}
        registry.set_policy(
            repository=repo.record, policy=PolicyDocument.model_validate({**READ_ONLY.as_json(), **keys}), actor=CLI
        )
    elif isinstance(event[1], bytes):
        repo.write(dict([event]))
    elif (repo / event[0]).exists():
        (repo / "d").mkdir(exist_ok=True)
        (repo / event[0]).rename(repo / event[1]) if event[1] else (repo / event[0]).unlink()


def test_damage_that_sqlite_can_not_see_is_noticed(reading):
    repo, space = reading({**FILLER, "a.py": "def needle(): pass\n"})
    index(repo)
    store = store_of(repo.record.location)
    with closing(store.connect(store.progress().database)) as connection, connection:
        connection.execute("INSERT INTO grams (grams) VALUES ('delete-all')")
    assert space.grep(pattern="needle").files == ["a.py"] and store.state() == "none"
    assert index(repo)["index"] == "ready" and space.grep(pattern="needle").files == ["a.py"]


def test_the_server_finds_damage_that_left_no_time_stamp(project):
    index(repo := project(FILLER))
    store = store_of(repo.record.location)
    before = (path := store.folder / store.progress().database).stat()
    path.write_bytes(path.read_bytes()[:-4096] + bytes(4096))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    keep_indexes()
    assert store.state() == "ready" and not path.exists()
