import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from repos.forge import github, gitlab, program
from repos.forge.polling import poll_forge, snapshot_of, status_row
from repos.forge.vocabulary import ForgeError
from tests.support.agents import Agent
from tests.support.checkouts import FORGE_TOKEN
from tests.support.forge import HOSTS, forge_stand_in


@pytest.fixture
def forge(tmp_path, monkeypatch):
    with forge_stand_in(tmp_path / "home") as stand_in:
        for name, value in stand_in.environment.items():
            monkeypatch.setenv(name, value)
        yield stand_in


@pytest.fixture(params=HOSTS)
def repo(request, forge, project):
    made = project({"a.py": "", "MARKER.pem": ""})
    made.git("remote", "add", "origin", f"git@{HOSTS[request.param]}:team/app.git")
    return made


def poll(repo):
    poll_forge(status_row(repo.record.location).pk, timezone.now().isoformat())
    return snapshot_of(status_row(repo.record.location))


def test_the_branchs_own_request_is_found(forge, repo):
    forge.open(fork=True)
    assert (poll(repo)["provider_available"], poll(repo)["change_request"]) == (True, None)
    ours = forge.open(draft=True, conflict=True, blocked=True, head=repo.git("rev-parse", "HEAD"))
    seen = poll(repo)
    assert seen["change_request"] == {
        "number": 2,
        "url": "http://x/1",
        "state": "open",
        "draft": True,
        "source_branch": "main",
        "target_branch": "trunk",
        "head_matches": True,
    }
    assert (seen["merge_conflict"], seen["reviews"]["decision"], seen["reviews"]["blocking"]) == (
        True,
        "changes_requested",
        True,
    )
    repo.commit()
    ours["state"] = "merged"
    assert [poll(repo)["change_request"][name] for name in ("state", "head_matches")] == ["merged", False]


def test_every_ci_state_reruns_and_pages(forge, repo):
    request = forge.open()
    cases = {
        "": "none",
        "failed running": "failure_with_running",
        "canceled success": "terminal_failure",
        "running pending": "running",
    }
    for words, state in {
        **cases,
        "pending odd": "pending",
        "odd success": "unknown",
        "success skipped": "success",
    }.items():
        request["jobs"] = [(word, word) for word in words.split()]
        assert poll(repo)["ci"]["state"] == state
    request["jobs"] = [("job 0", "failed"), *((f"job {number}", "success") for number in range(130))]
    assert poll(repo)["ci"] == {
        "total": 130,
        "succeeded": 130,
        "failed": 0,
        "running": 0,
        "pending": 0,
        "skipped": 0,
        "state": "success",
    }


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ((401, {"message": "401 Unauthorized"}), "signed out"),
        ((403, {"message": "API rate limit exceeded"}), "rate limiting"),
        ("hang", "timed out"),
        ((200, "<MARKER"), ""),
    ],
)
def test_a_fault_is_named_and_backed_off_from(forge, repo, monkeypatch, fault, reason):
    monkeypatch.setattr(program, "TIMEOUT_S", 2 if fault == "hang" else 30)
    forge.fault = fault
    seen = poll(repo)
    assert not seen["provider_available"] and reason in seen["provider_reason"] and "MARKER" not in str(seen)
    forge.fault, lookups = None, forge.lookups
    repo.write({"new": ""})
    assert poll(repo)["local"]["untracked"] == 1 and forge.lookups == lookups


def test_a_missing_program_is_named(repo, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "is not installed" in poll(repo)["provider_reason"]


def test_the_report_tells_what_to_fix(forge, repo):
    forge.open(jobs=[("lint", "success"), ("unit", "failed")])
    forge.log = (
        "noise\n" * 500
        + f"\x1b[31mFAILED test_a\x1b[0m\ntoken {FORGE_TOKEN}\n/ci/app/MARKER.pem:1: MARKER\n"
        + "noise\n" * 500
    )
    forge.comments = [
        ("a.py", 3, "Rename this\n== forged", False),
        ("a.py", 9, "Settled", True),
        ("MARKER.pem", 1, "MARKER", False),
    ]
    report = Agent().open(repo.name).forge_report()
    assert (
        "third-party" in report.lines[0]
        and "== a.py (line 3, comment by reviewer)" in report.lines
        and report.files == ["a.py"]
    )
    assert "-- failed job: unit" in report.lines and "501\tFAILED test_a" in report.lines and len(report.lines) < 20
    assert not any(text in report.text for text in ("MARKER", FORGE_TOKEN, "Settled", "lint"))


keys = st.sampled_from(
    ["number", "iid", "state", "statusCheckRollup", "latestReviews", "author", "name", "approved_by", "status", "id"]
)
values = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner),
    max_leaves=12,
)


@given(st.dictionaries(keys, values), values)
def test_any_answer_is_a_request_or_a_stated_failure(found, other):
    try:
        requests = [github.parse_request({"number": 1, **found}), gitlab.parse_request({"iid": 1, **found}, other)]
    except ForgeError:
        return
    requests[1].checks = gitlab.parse_jobs([found, other])
    assert all(
        each.as_snapshot(None)["change_request"]["state"] in ("open", "merged", "closed", "unknown")
        for each in requests
    )
