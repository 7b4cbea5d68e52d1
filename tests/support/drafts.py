"""Opens drafts as a session with a standing allowance does."""

from pathlib import Path

from tests.support.agents import Agent
from tests.support.servers import cli


def allowed_agent(repo, *options, agent=None):
    """Returns a developer that may open drafts in the repository, and gives the repository an identity to commit as."""
    agent = agent or Agent("developer")
    repo.git("config", "user.name", "Owner")
    repo.git("config", "user.email", "owner@example.invalid")
    cli("draft", "allow", agent.session.pk, repo.name, *options)
    return agent


def open_draft(repo, task="fix", *options, **arguments):
    return allowed_agent(repo, *options).open(repo.name, mode="draft", task=task, **arguments)


def listed(repo, task="fix"):
    return next(draft for draft in cli("draft", "list", repo.name) if draft["task"] == task)


def folder_of(repo, task="fix"):
    return Path(listed(repo, task)["path"])


def finish(space, **arguments):
    return space.finish(**{"outcome": "completed", "summary_markdown": "Fixed it.", **arguments}).json


def land(repo, how, *options, task="fix"):
    return cli("draft", "land", repo.name, task, "--as", how, *options)


def owner_state(repo):
    """Returns everything of the owner's that must stay as it is until a draft lands."""
    branches = repo.git("for-each-ref", "refs/heads", "refs/tags", "refs/stash")
    return repo.snapshot(), repo.git("ls-files", "--stage"), branches, (repo / ".git/HEAD").read_text()
