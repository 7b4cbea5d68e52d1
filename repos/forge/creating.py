"""Opens a pull or merge request. Only the owner's Publish does this; everything else here reads."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from repos.forge.github import GitHub
from repos.forge.gitlab import GitLab
from repos.forge.program import malformed_output, run_forge
from repos.git.remotes import Identity

_TIMEOUT_S = 60
_URL = re.compile(r"https?://[!-~]{1,2000}")


@dataclass(frozen=True)
class NewRequest:
    # The project that has the branch, and the one that the request goes to. They differ for a fork.
    source: Identity
    target: Identity
    branch: str
    commit: str
    # Empty for the target's default branch.
    base: str
    title: str
    body: str


def open_request(request: NewRequest) -> str:
    """Creates a pull or merge request for the branch, and returns its URL. Raises ForgeError if that fails.

    If the branch has an open request already, or an ended one for the same commit, returns that one's URL instead.
    """
    is_github = request.target.provider == "github"
    forge = GitHub(request.target) if is_github else GitLab(request.target)
    found = forge.find(request.branch, request.source)
    # An ended request for another commit belongs to an earlier branch of the same name.
    if found and (found.state == "open" or found.head == request.commit):
        output = found.url
    else:
        output = _create_on_github(request) if is_github else _create_on_gitlab(request)
    url = output.strip().rpartition("\n")[2].strip()
    if not _URL.fullmatch(url):
        raise malformed_output("gh" if is_github else "glab")
    return url


def _create_on_github(request: NewRequest) -> str:
    target = request.target
    owner, _, _ = request.source.path.partition("/")
    head = request.branch if request.source == target else f"{owner}:{request.branch}"
    arguments = [f"--repo={target.host}/{target.path}", f"--head={head}"]
    arguments += [f"--title={request.title}", f"--body={request.body}"]
    if request.base:
        arguments.append(f"--base={request.base}")
    return run_forge("gh", target.host, "pr", "create", *arguments, timeout_s=_TIMEOUT_S)


def _create_on_gitlab(request: NewRequest) -> str:
    arguments = [f"--repo={_web_url(request.target)}", f"--head={_web_url(request.source)}"]
    arguments += [f"--source-branch={request.branch}", f"--title={request.title}", f"--description={request.body}"]
    # Left to itself, glab would guess master.
    arguments.append(f"--target-branch={request.base or GitLab(request.target).default_branch()}")
    # glab needs a repository, and may change its remotes. So it gets an empty one, and not the owner's.
    with tempfile.TemporaryDirectory() as folder:
        _write_empty_repository(Path(folder, ".git"), request)
        command = ("mr", "create", "--yes", "--no-editor", *arguments)
        return run_forge("glab", request.target.host, *command, timeout_s=_TIMEOUT_S, cwd=folder)


def _write_empty_repository(git_dir: Path, request: NewRequest) -> None:
    for name in ("objects", "refs"):
        (git_dir / name).mkdir(parents=True)
    (git_dir / "HEAD").write_text("ref: refs/heads/main\n")
    # glab would add and fetch a remote that it does not find.
    remotes = {"origin": request.target, "fork": request.source}
    config = "".join(f'[remote "{name}"]\nurl = {_web_url(project)}\n' for name, project in remotes.items())
    (git_dir / "config").write_text(config)


def _web_url(project: Identity) -> str:
    return f"https://{project.host}/{project.path}"
