import pytest

from sessions.models import Report
from tests.support.agents import Agent
from tests.support.servers import cli, run


@pytest.fixture
def branched(project):
    repo = project({"src/a.py": "old\n", "docs/b.md": "old\n", "key.pem": "old\n"})
    repo.git("checkout", "-q", "-b", "feature")
    repo.commit({"src/a.py": "new\n", "docs/b.md": "new\n", "key.pem": "MARKER\n"}, "Feature")
    return repo


def review(repo, **arguments):
    return Agent().open(repo.name, **{"mode": "review", "base_ref": "main", "head_ref": "feature", **arguments})


def view(space):
    replies = [space.read_file(path="src/a.py"), space.glob(pattern="**"), space.grep(pattern="."), space.git_diff()]
    replies += [space.git_log(), space.git_blame(path="src/a.py"), space.git_diff(base_ref="main", head_ref="feature")]
    return [reply.ok for reply in [*replies, space.read_file(path="src/a.py", ref="HEAD~1"), space.git_status()]]


def test_a_pinned_review_serves_its_commits_whatever_happens(branched):
    space = review(branched)
    opened = space.opened
    before = view(space)
    assert (opened["pinned"], opened["changed_files"], opened["withheld_files"]) == (True, 2, 1)
    assert (opened["base"], opened["head"]) == (branched.git("rev-parse", "main"), branched.git("rev-parse", "feature"))
    assert "+new" in before[3] and "MARKER" not in str(before)
    later = branched.commit({"src/a.py": "later\n", "src/c.py": "later\n"})
    branched.git("checkout", "-q", "main")
    branched.git("branch", "-q", "-M", "feature", "renamed")
    branched.commit({"src/a.py": "main moved\n"})
    branched.write({"src/a.py": "dirty\n", "docs/b.md": None})
    assert view(space) == before
    assert space.read_file(path="src/a.py", ref=later).code == "NOT_FOUND"


def test_the_diff_is_what_merging_would_bring(branched):
    branched.git("checkout", "-q", "main")
    branched.commit({"unrelated.py": "x\n"})
    assert review(branched).git_diff().files == ["docs/b.md", "src/a.py"]


def test_the_digest_covers_policy_commits_and_scope(branched):
    same = [review(branched).opened["digest"] for _ in range(2)]
    others = [
        review(branched, **change).opened["digest"] for change in ({"scope_prefix": "src"}, {"base_ref": "feature"})
    ]
    cli("policy", "set", branched.name, "coding")
    assert same[0] == same[1] and len({*same, *others, review(branched).opened["digest"]}) == 4


def test_a_scope_narrows_every_tool(branched):
    for space in (review(branched, scope_prefix="src/"), Agent().open(branched.name, scope_prefix="./src")):
        assert space.glob(pattern="**").lines == space.grep(pattern=".", files_only=True).lines == ["src/a.py"]
        assert space.git_diff(base_ref="main").files == ["src/a.py"] and "docs" not in space.git_log().ok
        assert space.read_file(path="docs/b.md").code == "NOT_FOUND"


def test_a_review_without_refs_needs_the_review_phase(branched):
    assert Agent().call("workspace_open", repository=branched.name, mode="review").code == "FORBIDDEN"
    assert (
        Agent().call("workspace_open", repository=branched.name, mode="review", base_ref="main").code
        == "INVALID_ARGUMENT"
    )
    cli("task", "bind", branched.name, "work", "--phase", "review")
    branched.write({"src/a.py": "dirty\n"})
    space = Agent().open(branched.name, mode="review")
    assert space.opened["pinned"] is False and "+dirty" in space.git_diff().ok


def test_a_workspace_has_one_report(branched):
    cli("task", "bind", branched.name, "work")
    space = review(branched)
    assert space.finish(outcome="completed", summary_markdown="x").code == "INVALID_ARGUMENT"
    stored = [space.finish(outcome="no-ship", summary_markdown="# Bug").json["already_stored"] for _ in range(2)]
    assert stored == [False, True]
    assert space.finish(outcome="ship", summary_markdown="# Bug").code == "REQUEST_CONFLICT"
    findings = [{"path": "a.py", "text": "One more."}]
    assert space.finish(outcome="no-ship", summary_markdown="# Bug", findings=findings).code == "REQUEST_CONFLICT"
    [report] = cli("task", "report", branched.name, "work")
    assert (report["outcome"], report["summary_markdown"], report["head"]) == ("no-ship", "# Bug", space.opened["head"])


def test_a_verdict_says_what_the_review_could_not_see(branched):
    cli("task", "bind", branched.name, "work", "--phase", "review")
    branched.commit({"src/a.py": "newer\n"})
    assert review(branched, base_ref="feature~1").finish(outcome="ship", summary_markdown="Whole").ok
    assert review(branched, scope_prefix="src").finish(outcome="ship", summary_markdown="Pinned").ok
    branched.write({"docs/b.md": "dirty\n", "docs/c.md": "new\n", "src/a.py": "dirty\n"})
    unpinned = Agent().open(branched.name, mode="review", scope_prefix="src")
    assert unpinned.finish(outcome="ship", summary_markdown="Unpinned").ok
    reports = cli("task", "report", branched.name, "work")
    assert [(report["outside_scope"], report["hidden_by_policy"]) for report in reports] == [(2, 0), (1, 1), (0, 0)]
    printed = run("task", "report", branched.name, "work").stdout
    assert (
        "ship (not reviewed: 1 changed file outside the scope src and 1 changed file hidden by the policy)" in printed
    )
    assert printed.count("== ship, by") == 1
    # A report that 0.1.0 stored has no counts.
    Report.objects.update(outside_scope=None, hidden_by_policy=None)
    assert Report.objects.first().verdict == "ship (only src was in scope, and hidden files were not counted)"
