"""Changing a session's role, answering its requests, and what stays on record afterwards."""

from datetime import timedelta

import pytest
from django.utils import timezone

from mcpapi.catalog import tools_for
from policies.audit import CLI
from policies.base.signing import token_hash
from policies.refusal import Refusal
from repos.models import Repository
from sessions.access import approvals
from sessions.access.switch import set_access
from sessions.callers import Credential, authenticate
from sessions.models import Approval, Grant, Task, Workspace
from sessions.oauth import registration
from sessions.runs.access import open_link
from sessions.runs.planning import find_or_create_run, plan
from tests.support.agents import Agent
from tests.support.servers import cli


def ask_to_write(agent, repo):
    return agent.call("workspace_open", repository=repo.name, mode="code")


def tool_names(agent):
    return {tool.name for tool in tools_for(authenticate(Credential(token_hash(agent.token), "")))}


def ask_to_sign_in(client_id="stranger"):
    return approvals.file_request(
        kind=Approval.Kind.SESSION, client="Client", request_digest="x", client_id=client_id, scopes=["content.read"]
    )


def age(approval, **amount):
    Approval.objects.filter(pk=approval.pk).update(expires_at=timezone.now() - timedelta(**amount))


def test_a_link_can_ask_to_write_only_while_its_role_is_widened(project):
    repo = project(policy="coding")
    agent = Agent("code-reader")
    for role, may_write in (("code-reader", False), ("developer", True), ("code-reader", False)):
        assert cli("session", "role", agent.session.pk, role)["warnings"] == []
        assert ("edit_file" in tool_names(agent)) == may_write
        assert ask_to_write(agent, repo).code == ("ok" if may_write else "FORBIDDEN")


def test_a_widened_link_writes(project):
    repo = project(policy="coding")
    agent = Agent("metadata")
    cli("session", "role", agent.session.pk, "developer")
    cli("approval", "approve", ask_to_write(agent, repo).json["approval_code"], "--clear-all")
    assert agent.open(repo.name, mode="code").edit("a.py", "one", "two").ok


def test_widening_a_custom_role_reaches_new_links_and_names_old_ones(project):
    repo = project()
    cli("role", "add", "mine", "--like", "metadata")
    new = Agent("mine")
    old = Agent("mine", name="Old", scopes_follow_role=False)
    [warning] = cli("role", "set", "mine", "--permission", "content.read")["warnings"]
    assert warning.startswith("content.read will have no effect for Old, because this link is from release 0.1.0")
    assert new.open(repo.name).read_file(path="a.py").ok
    assert old.call("workspace_open", repository=repo.name).code == "FORBIDDEN"


def test_an_oauth_session_and_a_runs_link_keep_their_scopes_and_say_so(project):
    signed_in = approvals.approve_sign_in(approval=ask_to_sign_in(), actor=CLI)
    run = find_or_create_run("r", {"repository": project().name, "kind": "architecture", "prompt": "?"}, resuming=False)
    plan(run)
    open_link(run, 60)
    for session, why in ((signed_in, "did not ask for that"), (run.link, "the link of a run")):
        changed = cli("session", "role", session.pk, "developer")
        assert "content.write" not in changed["permissions"]
        assert "content.write, exec.run will have no effect" in changed["warnings"][0]
        assert why in changed["warnings"][0]


def test_approving_changes_nothing_once_the_role_has_stopped_reaching_the_repository(project):
    repo = project()
    cli("role", "add", "mine", "--like", "developer", "--repository", repo.name)
    code = ask_to_write(Agent("mine"), repo).json["approval_code"]
    cli("role", "set", "mine", "--repository", project().name)
    assert "does not reach this checkout" in cli("approval", "list")[0]["needs"][0]
    with pytest.raises(Refusal, match=r"does not reach this checkout\. Nothing was changed"):
        cli("approval", "approve", code, "--clear-all")
    assert str(Repository.objects.get(pk=repo.record.pk).policy) == "read-only"
    assert Approval.objects.get().state == "pending"
    assert not Task.objects.exists()
    assert not Grant.objects.exists()


def test_revoking_the_workspace_of_search_and_fetch_holds(project):
    project({"a.py": "needle = 1\n"})
    agent = Agent()
    [hit] = agent.call("search", query="needle").json["results"]
    cli("workspace", "revoke", Workspace.objects.get().pk)
    assert "revoked" in agent.call("fetch", id=hit["id"]).text
    assert "a.py" not in agent.call("search", query="needle").text
    assert not Workspace.objects.live().exists()


def test_sign_ins_that_were_not_approved_stay_for_thirty_days(state):
    denied, expired = (ask_to_sign_in() for _ in range(2))
    approvals.deny(approval=denied, actor=CLI)
    age(expired, seconds=1)
    cancelled, approved = (ask_to_sign_in() for _ in range(2))
    approvals.approve_sign_in(approval=approved, actor=CLI)
    set_access(on=False, actor=CLI)
    set_access(on=True, actor=CLI)
    for days, states in ((29, {"denied", "expired", "cancelled", "approved"}), (31, {"approved"})):
        for approval in (denied, expired, cancelled, approved):
            age(approval, days=days)
        ask_to_sign_in()
        cli("gc")
        assert {approval.state for approval in Approval.objects.all()} == {*states, "pending"}


def test_a_flood_of_sign_ins_is_bounded_and_removes_no_denial(state, monkeypatch):
    monkeypatch.setattr(approvals, "MAX_ENDED", 3)
    monkeypatch.setitem(approvals.MAX_WAITING, Approval.Kind.SESSION, 2)
    denied = ask_to_sign_in()
    approvals.deny(approval=denied, actor=CLI)
    for _ in range(10):
        age(ask_to_sign_in(), seconds=1)
    for _ in range(10):
        ask_to_sign_in()
    states = sorted(approval.state for approval in Approval.objects.all())
    assert states == ["cancelled"] * 3 + ["denied"] + ["expired"] * 3 + ["pending"] * 2


def test_a_sign_in_on_record_does_not_keep_a_strangers_registration(state, monkeypatch):
    monkeypatch.setitem(approvals.MAX_WAITING, Approval.Kind.SESSION, 1)
    details = registration.Registration(redirect_uris=["https://a.example/"])
    approved, expired, evicted, waiting = (registration._create_client(details, "").client_id for _ in range(4))
    session = approvals.approve_sign_in(approval=ask_to_sign_in(approved), actor=CLI)
    age(Approval.objects.get(session=session), days=1)
    age(ask_to_sign_in(expired), days=1)
    ask_to_sign_in(evicted)
    ask_to_sign_in(waiting)
    assert {client.client_id for client in registration.unused_clients()} == {expired, evicted}
