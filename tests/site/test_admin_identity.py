"""A click in the admin does what its page showed, and does it once."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.conf import settings
from django.db import connection
from django.test import Client

from policies.audit import CLI
from policies.models import AuditEvent
from policies.roles import get_role
from policies.rules.loading import parse_policy
from repomcp_site.admin.actions import action_url
from repomcp_site.admin.identity import Shows, StalePage
from repomcp_site.admin.site import site
from repomcp_site.models import Submission
from repos.checkout import registry
from repos.models import Repository
from sessions.access import approvals
from sessions.access.switch import access_is_on
from sessions.models import Approval, Grant, Session, Task
from tests.support.agents import Agent
from tests.support.checkouts import Repo
from tests.support.owner import Owner
from tests.support.racing import race
from tests.support.servers import cli

STALE = [("error", StalePage().message)]


@pytest.fixture
def world(owner, project, tmp_path):
    """A task with one edit, two waiting requests, a custom role, and a checkout that is not registered."""
    repo = project(policy="coding")
    cli("role", "add", "mine", "--like", "code-reader")
    space = Agent("developer").code(repo.record, "fix x")
    assert space.apply_changes(changes=[{"op": "write", "path": name, "content": ""} for name in ("b.py", "c.py")]).ok
    assert Agent("developer").call("workspace_open", repository=repo.name, mode="code", task="next").ok
    other = Repo.create(tmp_path / "code/other", {"a.py": ""})
    cli("root", "add", other.path.parent)
    return SimpleNamespace(
        repo=repo,
        other=other,
        space=space,
        repository=f"repositories/{repo.record.pk}/",
        task=f"tasks/{Task.objects.get().pk}/",
        role=f"roles/{get_role('mine').pk}/",
        session=f"sessions/{space.agent.session.pk}/",
        write=f"approvals/{Approval.objects.get().pk}/",
        sign_in=f"approvals/{ask_to_sign_in().pk}/",
        home="",
        discovery="discovery/",
        sessions="sessions/",
    )


def ask_to_sign_in():
    scopes = get_role("developer").permissions
    return approvals.file_request(kind=Approval.Kind.SESSION, client="Client", request_digest="x", scopes=scopes)


def bind_another_task(world, name="other"):
    cli("task", "finish", world.repo.name, "fix x")
    Agent("developer").code(world.repo.record, name)


def bind_a_namesake(world):
    bind_another_task(world, "fix x")


def open_another_workspace(world):
    world.space.workspace_close()
    Agent("developer").code(world.repo.record, "fix x")


def switch_branch(world):
    world.repo.git("checkout", "-q", "-b", "elsewhere")


def widen_role(world):
    cli("role", "set", "mine", "--permission", "content.read", "--permission", "content.write")


def change_policy(world):
    cli("policy", "set", world.repo.name, "read-only")


def change_role(world):
    cli("session", "role", world.space.agent.session.pk, "metadata")


def edit(world):
    assert world.space.edit("a.py", "one", "two").ok


def undo_a_part(world):
    cli("task", "undo", world.repo.name, "fix x", "--leave", "b.py")


def register_a_worktree(world):
    worktree = world.other.path.parent.parent / "worktree"
    world.other.git("worktree", "add", "-q", worktree)
    cli("repo", "add", worktree, "--policy", "coding")


def exclude_a_folder(world):
    policy = parse_policy(
        '{"version": 2, "read": {"include": ["**"], "exclude": ["a/"]}, "write": {"include": ["**"]}}'
    )
    registry.set_policy(repository=world.repo.record, policy=policy, actor=CLI)


def register_another(world):
    cli("repo", "add", world.other.path)


def narrow_old_policy(world):
    policy = parse_policy('{"version": 2, "read": {"include": ["src/"]}}')
    registry.set_policy(repository=world.repo.record, policy=policy, actor=CLI)


def finish_and_switch_branch(world):
    cli("task", "finish", world.repo.name, "fix x")
    switch_branch(world)


# The action, its page and button, what is typed, and what changes between the page and the click.
CASES = [
    ("approval-approve", "write", "Approve", {}, bind_another_task),
    ("approval-approve", "write", "Approve", {}, bind_a_namesake),
    ("approval-approve", "write", "Approve", {}, open_another_workspace),
    ("approval-approve", "write", "Approve", {}, switch_branch),
    ("approval-approve", "write", "Approve", {}, change_policy),
    ("approval-approve", "sign_in", "Approve", {"role": "mine"}, widen_role),
    ("approval-allow-drafts", "home", "Allow drafts", {}, exclude_a_folder),
    ("approval-allow-drafts", "home", "Allow drafts", {}, register_another),
    ("session-role", "session", "Change", {"role": "mine"}, widen_role),
    ("session-role", "session", "Change", {"role": "mine"}, change_role),
    ("session-link", "sessions", "Create", {"role": "mine", "hours": 1}, widen_role),
    ("role-save", "role", "Save", {"name": "renamed"}, widen_role),
    ("role-remove", "role", "Remove", {}, widen_role),
    ("repo-switch", "repository", "Enable", {}, change_policy),
    ("repo-consent", "repository", "Allow submodules and libraries", {}, narrow_old_policy),
    ("repo-remove", "repository", "Remove", {}, edit),
    ("repo-register", "discovery", "Register", {}, register_a_worktree),
    ("task-bind", "repository", "Start", {"name": "new"}, finish_and_switch_branch),
    ("task-phase", "task", "Move to review", {}, open_another_workspace),
    ("task-follow", "task", "Follow", {}, switch_branch),
    ("task-rebind", "task", "Rebind to the current branch", {}, switch_branch),
    ("task-finish", "task", "Finish", {}, open_another_workspace),
    ("task-undo", "task", "Undo", {}, undo_a_part),
    ("grant-issue", "task", "Issue", {}, change_policy),
]


def effects():
    """Every operation writes an audit row, so this grows with each effect."""
    return AuditEvent.objects.filter(via="admin", outcome="ok").count()


@pytest.mark.parametrize(
    ("name", "page", "label", "typed", "change"), CASES, ids=[f"{case[0]}-{case[4].__name__}" for case in CASES]
)
def test_a_stale_click_does_nothing_and_a_fresh_one_acts_once(
    owner, world, monkeypatch, name, page, label, typed, change
):
    if label == "Enable":
        cli("repo", "disable", world.repo.name)
    if name == "repo-consent":
        Repository.objects.update(awaits_consent=True)
    if label == "Follow":
        world.repo.git("switch", "-q", "-c", "first")
    stale = owner.button(getattr(world, page), label)
    assert f"/do/{name}/" in stale.url
    change(world)
    before = effects()
    assert owner.click(stale, **typed).said == STALE
    assert effects() == before
    if name == "repo-register":
        return
    forbid_git_in_transactions(monkeypatch)
    fresh = owner.button(getattr(world, page), label)
    owner.click(fresh, **typed)
    after = effects()
    assert after > before
    [(level, message)] = owner.click(fresh, **typed).said
    assert (level, effects()) == ("success", after)
    assert "sent already" in message


def forbid_git_in_transactions(monkeypatch):
    start = subprocess.Popen.__init__

    def checked(*arguments, **options):
        assert not connection.in_atomic_block
        start(*arguments, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", checked)


def test_every_action_is_tested_for_staleness_or_says_why_it_needs_no_check(owner):
    checked = {name for name, action in site.action_views.items() if isinstance(action.identity, Shows)}
    assert checked == {case[0] for case in CASES}
    for name in site.action_views.keys() - checked:
        assert site.action_views[name].identity.reason, name
    for name in checked:
        with pytest.raises(KeyError, match="shows"):
            action_url(name)


def test_no_template_can_leave_the_identity_or_the_form_id_out():
    for template in Path(settings.TEMPLATES[0]["DIRS"][0]).rglob("*.html"):
        source = template.read_text()
        assert "admin:do" not in source, template
        assert "action_url" not in source or "action_fields.html" in source, template


def test_a_form_that_has_lost_its_identity_is_refused(owner, world):
    finish = owner.button(world.task, "Finish")
    finish.url = finish.url.partition("&shown=")[0]
    assert owner.click(finish).said == STALE


def test_deny_all_denies_only_the_requests_that_were_listed(owner, world):
    deny_all = owner.button("", "Deny all")
    newer = ask_to_sign_in()
    assert owner.click(deny_all).said == [("warning", "Denied 2 requests. Left 1 request that the page had not shown.")]
    assert list(Approval.objects.waiting()) == [newer]


def test_access_is_taken_away_from_any_page_however_old(owner, world):
    turn_off = owner.button("", "Turn off")
    disable = owner.button(world.repository, "Disable")
    revoke = owner.button(world.session, "Revoke")
    change_policy(world)
    change_role(world)
    for _ in range(2):
        cli("access", "on")
        cli("repo", "enable", world.repo.name)
        owner.click(turn_off)
        owner.click(disable)
        assert not access_is_on()
        assert not Repository.objects.get().enabled
    owner.click(revoke)
    assert Session.objects.get(pk=world.space.agent.session.pk).state == "revoked"


def test_two_buttons_of_one_page_both_work(owner, world):
    first = owner.button(world.sign_in, "Deny")
    second = owner.button(world.write, "Deny")
    second.fields = first.fields
    owner.click(first)
    owner.click(second)
    assert not Approval.objects.waiting().exists()


def test_of_eight_copies_of_a_click_one_makes_a_link_and_its_secret_is_not_stored(owner):
    create = owner.button("sessions/", "Create")
    tabs = [Owner(Client()) for _ in range(8)]
    data = {**create.fields, "role": "metadata", "hours": 1}
    responses = race(8, lambda number: tabs[number].client.post(create.url, data))
    assert Session.objects.count() == 1
    assert sorted(response.status_code for response in responses) == [200] + [302] * 7
    assert sum("rmcp_l_" in response.text for response in responses) == 1
    assert "rmcp_" not in str(list(Submission.objects.values()))


def test_a_double_click_leaves_one_message(owner, world):
    approve = owner.button(world.write, "Approve")
    owner.client.post(approve.url, approve.fields)
    [(level, message)] = owner.click(approve).said
    assert level == "success"
    assert message.endswith("Granted write for the task next.")
    assert Grant.objects.filter(task__name="next").count() == 1


def test_a_request_that_its_role_no_longer_reaches_says_so_before_the_click(owner, project):
    repo = project()
    cli("role", "add", "mine", "--like", "developer", "--repository", repo.name)
    Agent("mine").call("workspace_open", repository=repo.name, mode="code")
    path = f"approvals/{Approval.objects.get().pk}/"
    approve = owner.button(path, "Approve")
    cli("role", "set", "mine", "--repository", project().name)
    page = owner.click(approve)
    assert "The role mine does not reach this checkout." in page.text
    assert "disabled>Approve" in page.text
    assert str(Repository.objects.get(pk=repo.record.pk).policy) == "read-only"


def test_a_role_that_a_link_cannot_use_is_not_reported_as_plain_success(owner):
    cli("role", "add", "mine", "--like", "metadata")
    old = Agent("metadata", scopes_follow_role=False).session
    [(level, message)] = owner.click(owner.button(f"sessions/{old.pk}/", "Change"), role="code-reader").said
    assert level == "warning"
    assert "content.read will have no effect" in message
    cli("session", "role", old.pk, "mine")
    save = owner.button(f"roles/{get_role('mine').pk}/", "Save")
    [(level, message)] = owner.click(save, name="mine", permission="content.read").said
    assert level == "warning"
    assert "Make a new link" in message


def test_pages_show_what_the_authority_check_says(owner, project):
    repo = project({"a.py": "needle\n"})
    cli("role", "add", "mine", "--like", "code-reader", "--repository", repo.name)
    agent = Agent("mine")
    agent.call("search", query="needle")
    pages = ("", "workspaces/", f"sessions/{agent.session.pk}/", f"repositories/{repo.record.pk}/")

    def reached():
        return [row for row, style in owner.get("graph/").context["repositories"] if style == "on"]

    assert reached() == [repo.record]
    other = project()
    cli("role", "set", "mine", "--repository", other.name)
    assert reached() == [other.record]
    for path in pages:
        for text in (">search and fetch<", ">out of reach<", "The role mine does not reach this checkout."):
            assert text in owner.get(path).text, path
    cli("access", "off")
    assert reached() == []
    for path in (*pages, "sessions/"):
        assert ">access off</span>" in owner.get(path).text, path
