import json
import signal
from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone
from playwright.sync_api import expect
from typer.testing import CliRunner

from repomcp_site.cli.app import app
from sessions.models import Run
from sessions.runs.access import withdraw_overdue_access
from tests.support.agents import Space
from tests.support.go import Go, do_the_job, live_access, on_a_branch, opening_in, request
from tests.support.servers import cli, require_sandbox

pytestmark = pytest.mark.usefixtures("server")


@pytest.fixture
def go(monkeypatch):
    """In this process, for a run that does not wait."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments):
        done = CliRunner().invoke(app, ["go", "--timeout", "0", *map(str, arguments)], catch_exceptions=False)
        return done.exit_code, done.stdout and json.loads(done.stdout), done.stderr

    return run


def test_a_review_counts_only_its_own_workspace_on_its_own_commits(server, project, tmp_path, page):
    repo, agent, report = project(), server.agent(), "Fine <script>alert(1)</script> \x1b[31m"
    base, head = repo.git("rev-parse", "HEAD"), on_a_branch(repo)
    running = Go(*request("review <b>1", repo, "review", tmp_path, "Mind the \x1b[2J locks.")).wait_until_waiting()
    opening = opening_in(running.said)
    assert (opening["base_ref"], opening["head_ref"]) == (base, head) and "\x1b" not in running.said
    repo.commit({"src/c.py": ""})
    for other in ({"request_id": "1"}, {"head_ref": "HEAD"}, {"base_ref": head}):
        space = Space(agent, agent.call("workspace_open", **{**opening, **other}).json)
        assert space.finish(outcome="no-ship", summary_markdown="Not this run's.").ok
    space = do_the_job(agent, opening, report)
    status, result = running.end()
    assert (status, result["phase"], result["outcome"], result["failure_code"]) == (0, "done", "ship", None)
    assert Path(result["output_file"]).read_text() == report and space.git_diff().code == "WORKSPACE_INVALID"

    page.get_by_role("link", name="Runs").click()
    page.get_by_role("link", name="review <b>1").click()
    expect(page.locator(".markdown")).to_contain_text("Fine <script>")
    expect(page.get_by_label("Prompt")).to_contain_text(opening["request_id"])


def test_a_design_is_answered_once_however_often_it_is_asked_for(server, project, tmp_path, go):
    repo = project()
    arguments = request("design", repo, "architecture", tmp_path)
    running = Go(*arguments).wait_until_waiting()
    assert go(*arguments, "--resume")[:2] == (3, {**go(*arguments)[1], "failure_code": "BUSY"})
    do_the_job(server.agent(), opening_in(running.said))
    assert (done := running.end())[1]["outcome"] == "completed"
    assert go(*arguments) == go("--request-id", "design", "--resume") == (*done, "Finished: completed.\n")
    for changed in (
        request("design", repo, "architecture", tmp_path, "Other"),
        [*arguments, "--resume", "--task", "x"],
    ):
        status, result, _ = go(*changed)
        assert (status, result["failure_code"], result["output_file"]) == (1, "REQUEST_CONFLICT", None)


def test_a_coding_job_gets_one_grant_and_is_checked_in_the_sandbox(server, project, tmp_path, state):
    require_sandbox()
    repo, head = (repo := project({"a.py": "one\n", ".env": "hidden"}, "coding")), repo.git("rev-parse", "HEAD")
    checks = ["grep two a.py", "grep hidden .env", "echo made > b.py"]
    running = Go(*request("code", repo, "code", tmp_path), *(f"--check={each}" for each in checks))
    opening = opening_in(running.wait_until_waiting().said)
    cli("session", "role", (agent := server.agent("developer")).session.pk, "code-reader")
    assert "change the session's role" in agent.call("workspace_open", **opening).text
    cli("session", "role", agent.session.pk, "developer")
    space = do_the_job(agent, opening)
    status, result = running.end()
    assert (status, result["outcome"], result["tree_changed"]) == (0, "completed", True)
    assert [(each["command"], each["passed"]) for each in result["checks"]] == list(
        zip(checks, [True, False, True], strict=True)
    )
    assert space.opened["exec"] is False and not live_access(repo) and repo.git("rev-parse", "HEAD") == head
    assert agent.call("workspace_open", **opening).code == "GRANT_INVALID" and "rmcp_" not in running.said
    cli("task", "undo", repo.name, opening["task"])
    assert repo.git("status", "--short") == ""


def test_access_ends_when_go_stops_waiting_and_returns_with_a_resume(server, project, tmp_path, go):
    repo, agent = project(policy="coding"), server.agent("developer")
    running = Go(*(arguments := request("paused", repo, "code", tmp_path)), "--task", "fix").wait_until_waiting()
    space = Space(agent, agent.call("workspace_open", **(opening := opening_in(running.said))).json)
    running.process.send_signal(signal.SIGINT)
    assert (done := running.end())[0] == 3 and done[1]["failure_code"] == "INTERRUPTED"
    assert not live_access(repo) and space.git_status().code == "WORKSPACE_INVALID"
    assert go(*arguments, "--task", "fix")[1]["failure_code"] == "RESUME_REQUIRED"
    assert go(*request("second", repo, "code", tmp_path))[1]["failure_code"] == "BUSY"
    resumed = Go("--request-id", "paused", "--resume").wait_until_waiting()
    do_the_job(agent, opening)
    assert resumed.end()[0] == 0 and opening["request_id"] not in resumed.said and not live_access(repo)


def test_no_verdict_means_no_ship(project, tmp_path, go):
    on_a_branch(repo := project())
    status, result, _ = go(*(arguments := request("silent", repo, "review", tmp_path)))
    assert (status, result["outcome"], result["failure_code"]) == (3, "no-ship", "TIMEOUT")
    cli("go", "cancel", "silent")
    status, result, said = go(*arguments)
    assert (status, result["outcome"], result["failure_code"]) == (1, "no-ship", "CANCELLED") and "Paste" not in said


def test_cancelling_keeps_a_report_that_has_come_and_sends_nothing_later(server, project, tmp_path, go):
    on_a_branch(repo := project())
    repo.commit({".env": "hidden"})
    do_the_job(server.agent(), opening_in(go(*request("late", repo, "review", tmp_path))[2]))
    result = cli("go", "cancel", "late")
    assert (result["phase"], result["outcome"], result["withheld_files"]) == ("done", "ship", 1)
    assert go(*(arguments := [*request("early", repo, "review", tmp_path), "--base-ref", "later"]))[0] == 1
    cli("go", "cancel", "early")
    repo.git("branch", "later", "main")
    assert go(*arguments)[1]["failure_code"] == "CANCELLED"


def test_a_task_does_not_move_the_run_to_another_worktree(project, tmp_path, go):
    (repo := project(policy="coding")).git("worktree", "add", "-q", tmp_path / "other")
    cli("task", "bind", repo.name, "mine")
    arguments = [*request("elsewhere", repo, "code", tmp_path), "--repository", tmp_path / "other", "--task", "mine"]
    assert go(*arguments)[1]["failure_code"] == "CONFLICT"


def test_a_resume_renews_the_grant_and_notices_when_it_is_spent_for_nothing(server, project, tmp_path):
    repo, agent = project(policy="coding"), server.agent("developer")
    (first := Go(*request("renewed", repo, "code", tmp_path), "--timeout", 1, killed_at="after waiting")).end()
    resumed = Go("--request-id", "renewed", "--resume").wait_until_waiting()
    [grant] = live_access(repo)
    assert grant.expires_at > timezone.now() + timedelta(minutes=50)
    assert Space(agent, agent.call("workspace_open", **opening_in(first.said)).json).workspace_close().ok
    assert (done := resumed.end())[0] == 3 and done[1]["failure_code"] == "ACCESS_ENDED"


def test_the_server_ends_the_access_of_a_run_that_nobody_resumes(project, tmp_path):
    repo = project(policy="coding")
    assert Go(*request("orphan", repo, "code", tmp_path), killed_at="after waiting").end()[0] == -9
    withdraw_overdue_access()
    assert live_access(repo)
    Run.objects.filter(request_id="orphan").update(access_until=timezone.now() - timedelta(seconds=1))
    withdraw_overdue_access()
    assert not live_access(repo)


def test_what_can_not_work_is_refused_before_anything_is_sent_and_may_be_tried_again(project, tmp_path, go):
    repo = project()
    for kind, text, extra, code, words in [
        ("review", "x", [], "INVALID_ARGUMENT", "has no commit that main lacks"),
        ("review", "x", ["--base-ref", "HEAD"], "INVALID_ARGUMENT", "has no commit that HEAD lacks"),
        ("review", "x", ["--base-ref", "absent"], "NOT_FOUND", "not a commit"),
        ("architecture", " \n", [], "INVALID_ARGUMENT", "is empty"),
        ("architecture", "x" * 200_001, [], "TOO_LARGE", "200,000"),
        ("architecture", "x", ["--repository", "absent"], "NOT_FOUND", "no repository"),
        ("code", "x", [], "FORBIDDEN", "policy set"),
    ]:
        status, result, said = go(*(arguments := request(words, repo, kind, tmp_path, text)), *extra)
        assert (status, result["failure_code"]) == (1, code) and words in said and "Paste" not in said
    cli("policy", "set", repo.name, "coding")
    assert "Paste" in go(*arguments)[2]
    assert go(*arguments, "--base-ref", "main")[0] == go("--request-id", "alone")[0] == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_prompt_file_may_be_saved_in_any_usual_way(project, tmp_path, go, encoding):
    arguments = request(encoding, project(), "architecture", tmp_path)
    arguments[-1].write_bytes("Café\r\nnext".encode(encoding))
    assert "The job:\n\nCafé\nnext\n" in go(*arguments)[2]
