"""One click on Home allows a client, or its drafts, and gives no more than its row says."""

import pytest

from policies.roles import get_role
from sessions.access import approvals
from sessions.models import Allowance, Approval, Session
from tests.support.agents import Agent
from tests.support.drafts import open_draft
from tests.support.servers import cli


def ask_to_sign_in(role="developer"):
    scopes = get_role(role).permissions
    return approvals.file_request(kind=Approval.Kind.SESSION, client="Client", request_digest="x", scopes=scopes)


def reader():
    """Returns a code-reader whose scopes would let it write, as a client's do if it names none."""
    agent = Agent("developer")
    cli("session", "role", agent.session.pk, "code-reader")
    return agent


def labels(owner):
    return [button.label.strip() for button in owner.buttons("") if button.label.strip().startswith("Allow")]


def allowances():
    return {(row.repository.name, row.exec, row.history) for row in Allowance.objects.in_force()}


def is_writable(repo):
    return bool(cli("policy", "show", repo.name)["write"]["include"])


def test_allow_reading_gives_no_writing(owner, project):
    repo = project()
    ask_to_sign_in()
    owner.click(owner.button("", "Allow reading"))
    assert Session.objects.get().role.name == "code-reader"
    assert (allowances(), is_writable(repo)) == (set(), False)


def test_allow_drafts_covers_the_named_repositories_and_no_other(owner, project):
    new = project()
    coding = project(policy="coding")
    kept_read_only = project(policy={"write": {"include": []}, "read": {"include": ["docs/**"]}})
    made_read_only = project(policy="coding")
    cli("policy", "set", made_read_only.name, "read-only")
    disabled = project()
    cli("repo", "disable", disabled.name)
    ask_to_sign_in()
    assert f"<bdi>{', '.join(sorted([new.name, coding.name]))}</bdi>" in owner.get("").text
    owner.click(owner.button("", "Allow drafts"))
    assert Session.objects.get().role.name == "developer"
    assert allowances() == {(new.name, True, False), (coding.name, True, False)}
    assert [is_writable(repo) for repo in (new, kept_read_only, made_read_only, disabled)] == [
        True,
        False,
        False,
        False,
    ]


def test_drafts_are_not_offered_beyond_the_scopes_or_for_a_list_too_long_to_read(owner, project, monkeypatch):
    project()
    request = ask_to_sign_in("code-reader")
    assert labels(owner) == ["Allow reading"]
    assert "can't be allowed" in owner.do("approval-allow-drafts", code=request.code)
    cli("approval", "deny", request.code)
    ask_to_sign_in()
    assert labels(owner) == ["Allow drafts", "Allow reading"]
    monkeypatch.setattr("sessions.workspaces.drafting_clients._MAX_REPOSITORIES", 0)
    assert labels(owner) == ["Allow reading"]
    assert not Session.objects.exists()


@pytest.mark.parametrize("wants_exec", [True, False])
def test_a_readers_first_draft_takes_one_click_and_later_ones_none(owner, project, wants_exec):
    repo = project()
    agent = reader()
    request = {"repository": repo.name, "mode": "draft", "exec": wants_exec}
    assert agent.call("workspace_open", task="one", **request).json["state"] == "pending"
    assert "The policy is read-only." in owner.get("").text
    owner.click(owner.button("", "Allow drafts"))
    assert [agent.open(task=task, **request).opened["exec"] for task in ("one", "two")] == [wants_exec] * 2
    assert allowances() == {(repo.name, wants_exec, False)}


def ask_for_drafts(agent, repo, **exec_by_task):
    for task, wants_exec in exec_by_task.items():
        assert agent.call("workspace_open", repository=repo.name, mode="draft", task=task, exec=wants_exec).ok


def test_an_allowance_answers_the_sessions_other_requests_that_it_covers(owner, project):
    repo = project(policy="coding")
    open_draft(repo, "anothers")
    agent = Agent("developer")
    ask_for_drafts(agent, repo, one=True, two=False, anothers=True)
    owner.click(owner.button("", "Allow drafts"))
    assert [request.task_name for request in Approval.objects.waiting()] == ["anothers"]
    assert agent.open(repo.name, mode="draft", task="two").opened["exec"]


@pytest.mark.parametrize(("options", "wants_exec"), [(["--exec"], False), (["--ttl", 30 * 86400], True)])
def test_a_shortcut_never_narrows_or_shortens_an_allowance(owner, project, options, wants_exec):
    repo = project(policy="coding")
    agent = Agent("developer")
    ask_for_drafts(agent, repo, one=wants_exec)
    stale = owner.button("", "Allow drafts")
    cli("draft", "allow", agent.session.pk, repo.name, *options)
    allowance = Allowance.objects.in_force().get()
    assert owner.click(stale).said[0][0] == "error"
    assert owner.click(owner.button("", "Allow this draft")).said[0][0] == "success"
    assert Allowance.objects.in_force().get() == allowance


def test_a_reviews_commands_take_one_click_and_bring_no_allowance(owner, project):
    repo = project()
    agent = reader()
    request = {"repository": repo.name, "mode": "review", "exec": True, "base_ref": "HEAD", "head_ref": "HEAD"}
    assert agent.call("workspace_open", **request).json["state"] == "pending"
    owner.click(owner.button("", "Allow commands"))
    assert agent.open(**request).opened["exec"]
    assert (allowances(), is_writable(repo)) == (set(), False)


@pytest.mark.parametrize("request_for", [{"mode": "code"}, {"mode": "draft", "task": "fix"}])
def test_the_owners_own_files_and_anothers_draft_have_no_shortcut(owner, project, request_for):
    repo = project(policy="coding")
    open_draft(repo)
    assert Agent("developer").call("workspace_open", repository=repo.name, **request_for).json["state"] == "pending"
    assert labels(owner) == []


def test_remembering_a_host_answers_the_repositorys_other_requests_for_it(owner, project):
    repo = project(policy="coding")
    requests = [
        (repo, ["mirror.invalid"]),
        (repo, ["mirror.invalid"]),
        (repo, ["mirror.invalid", "other.invalid"]),
        (project(policy="coding"), ["mirror.invalid"]),
    ]
    for number, (place, hosts) in enumerate(requests):
        space = open_draft(place, f"task{number}", "--exec")
        assert space.request_access(hosts=hosts, reason="To install.").json["state"] == "pending"
    owner.click(owner.button("", "Remember for this repository"))
    assert [request.state for request in Approval.objects.order_by("pk")] == ["approved"] * 2 + ["pending"] * 2
