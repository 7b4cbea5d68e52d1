"""No tool or job finds hidden content in a draft or in a review's scratch tree."""

import pytest
from django.conf import settings

from repos.drafts.git_view import write_history_view
from tests.leaks.probing import MARKER, output_in_every_role, output_on_record
from tests.support import local_jobs
from tests.support.agents import Agent
from tests.support.checkouts import Repo
from tests.support.drafts import allowed_agent, folder_of, owner_state
from tests.support.servers import cli


def open_edited_draft(repo, agent, *options):
    """Opens a draft and edits it. Then the owner changes the same line, and hidden and masked files."""
    workspace = allowed_agent(repo, *options, agent=agent).open(repo.name, mode="draft", task="fix")
    assert workspace.edit("masked.py", "value =", "model =").ok
    later = dict.fromkeys([".env", "private/a.py", f"private/{MARKER}.py"], f"{MARKER} later\n")
    repo.write({**later, "masked.py": f"owner = 'https://u:{MARKER}3@h'\n"})
    repo.git("add", *later, "masked.py")
    repo.git("commit", "-m", "Later")
    return workspace


@pytest.mark.parametrize(
    "mode", ["draft", *(pytest.param(mode, marks=pytest.mark.slow) for mode in ("review", "inspect"))]
)
def test_no_tool_leaks_from_a_draft_or_changes_the_checkout(seeded, no_worker, language_servers, mode, caplog):
    agent = Agent("developer")
    workspace = open_edited_draft(seeded, agent)
    before = owner_state(seeded)
    output = workspace.draft_status().ok + workspace.draft_sync().ok
    if mode != "draft":
        workspace = agent.open(seeded.name, mode=mode, task="fix")
    output += str(workspace.opened) + workspace.git_diff().ok + output_in_every_role(seeded, agent, workspace.token)
    output += output_on_record(caplog)
    assert ">>>>>>> checkout" in output
    assert "[secret masked]" in output
    assert MARKER not in output
    assert owner_state(seeded) == before


@pytest.mark.slow
@pytest.mark.parametrize("subject", [{"task": "fix"}, {"task": "work"}, {"base_ref": "HEAD~2", "head_ref": "HEAD~1"}])
def test_no_tool_leaks_from_a_reviews_scratch_tree_or_changes_anything_else(seeded, no_worker, subject):
    agent = Agent("developer")
    draft = open_edited_draft(seeded, agent)
    cli("task", "bind", seeded.name, "work", "--phase", "review")
    before = owner_state(seeded), draft.draft_status().ok
    arguments = {"repository": seeded.name, "mode": "review", "exec": True, **subject}
    cli("approval", "approve", agent.call("workspace_open", **arguments).json["approval_code"], "--exec")
    review = agent.open(**arguments)
    output = str(review.opened) + review.git_diff().ok + output_in_every_role(seeded, agent, review.token)
    assert "[secret masked]" in output
    assert MARKER not in output
    assert (owner_state(seeded), draft.draft_status().ok) == before


def output_of_cards(repo):
    """Returns the cards of a draft in whose folder hidden files, links and secrets have appeared."""
    workspace = open_edited_draft(repo, Agent("developer", shows_cards=True))
    folder = folder_of(repo)
    hidden = [".env", "private/new.py", f"private/{MARKER}.py", f"{MARKER}.pem", "new.log"]
    Repo(folder).write({**dict.fromkeys(hidden, f"{MARKER}\n"), "new.py": f"new = 'https://u:{MARKER}4@h'\n"})
    (folder / "new-link").symlink_to(repo / ".env")
    cards = [workspace.draft_status().card, workspace.finish(outcome="completed", summary_markdown="Done.").card]
    return str(cards)


def test_no_card_shows_anything_hidden_or_the_admins_path(seeded, no_worker):
    output = output_of_cards(seeded)
    assert output.count("+new = 'https://u:[secret masked]@h'") == 2
    assert MARKER not in output
    assert settings.ADMIN_PATH not in output


@pytest.mark.slow
def test_the_card_test_fails_with_masking_switched_off(seeded, no_worker, monkeypatch):
    monkeypatch.setattr("repos.checkout.document._find_secrets", lambda text: [])
    assert MARKER in output_of_cards(seeded)


def output_of_jobs_in_a_draft(repo):
    """Returns what commands and checks find in a draft's files and in its Git, before and after a sync."""
    workspace = open_edited_draft(repo, Agent("developer"), "--exec")
    # The output is masked line by line, so Git's binary records are taken apart first.
    objects = "git cat-file --batch-all-objects --batch | tr -c '[:print:]' '\\n'"
    command = f"(ls -AR; grep -R . .; git status; git diff; git log -p --all; git ls-files; {objects}) 2>&1 | sort -u"
    output = ""
    with local_jobs.local_worker():
        for _ in range(2):
            output += local_jobs.run(workspace, command)["output"]
            output += str(local_jobs.finish(workspace, workspace.verify_project()))
            output += workspace.draft_sync().ok
    return output


@pytest.mark.slow
def test_nothing_typed_into_a_terminal_finds_anything_hidden(seeded):
    workspace = open_edited_draft(seeded, Agent("developer"), "--exec")
    with local_jobs.local_worker():
        job_id = workspace.exec(cmd="sh", interactive=True).json["job_id"]
        typed = workspace.exec_input(job_id=job_id, text="grep -RI . . 2>&1 | cut -c1-200 | sort -u; exit\n")
        output = typed.ok + str(local_jobs.finish(workspace, typed))
    assert "[secret masked]" in output
    assert MARKER not in output


def test_no_job_in_a_draft_finds_anything_hidden(seeded):
    output = output_of_jobs_in_a_draft(seeded)
    assert "[secret masked]" in output
    assert MARKER not in output


@pytest.mark.slow
@pytest.mark.parametrize("check", ["files", "history"])
def test_the_job_test_fails_with_a_check_switched_off(seeded, monkeypatch, check):
    patches = {
        "files": ("repos.drafts.snapshot.belongs_in_draft", lambda *_: True),
        "history": ("repos.drafts.jobs.write_plain_view", write_history_view),
    }
    monkeypatch.setattr(*patches[check])
    assert MARKER in output_of_jobs_in_a_draft(seeded)
