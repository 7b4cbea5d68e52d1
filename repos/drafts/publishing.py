"""Publishes a landed branch: pushes it, and opens a pull or merge request for it."""

import os
import re

from policies.base.text import counted, escape_multiline, one_line, quoted
from policies.refusal import Code, Refusal
from repos.checkout import Checkout
from repos.drafts.committing import OwnerRepository
from repos.drafts.pushing import push_remote, request_target
from repos.forge.change_requests import ForgeError
from repos.forge.creating import NewRequest, open_request
from repos.git.program import Git
from repos.git.status import current_branch

_MAX_TITLE_CHARS = 250
# GitHub takes 65,536 characters, and Linux 128 KiB in one argument.
_MAX_BODY_BYTES = 50_000
_MAX_NAMED_COMMITS = 5


class Publication:
    """The steps that publish one branch. Each raises a Refusal that says why it failed, and can be repeated."""

    def __init__(self, source: Checkout, *, branch: str, landed_commit: str) -> None:
        self._git = source.git
        self._owner = OwnerRepository(source)
        self._branch = branch
        self._landed_commit = landed_commit
        # The owner may have amended the branch, or added to it.
        self.tip = self._owner.commit_at(f"refs/heads/{branch}")
        if not self.tip:
            remedy = f"Create it again with git branch, at {landed_commit[:12]}."
            raise Refusal(Code.NOT_FOUND, f"The branch {quoted(branch)} no longer exists. {remedy}")
        self.remote = push_remote(self._git, branch)
        self._remote_branches = self.remote.branches(self.remote.push_url)

    def push(self, *, pushed_before: str) -> None:
        """Pushes the branch, unless the remote has it. `pushed_before` is the commit that an earlier try pushed."""
        theirs = self._remote_branches.get(self._branch)
        if theirs and (pushed_before == self.tip or self._owner.contains(theirs, self.tip)):
            return
        # A fast-forward of somebody else's branch would put the work there with no request.
        if theirs and not pushed_before and not self._owner.contains(theirs, self._landed_commit):
            problem = f"{self.remote} already has another branch named {quoted(self._branch)}."
            raise Refusal(Code.CONFLICT, f"{problem} Delete it there, or push yours under another name with git push.")
        self.remote.push(self.tip, self._branch)

    def describe_other_commits(self) -> str:
        """Returns a sentence about the owner's own commits that the push publishes too, or "" if there are none."""
        known = "".join(f"^{commit}\n" for commit in self._remote_branches.values())
        # Where the remote has moved on, we lack its commits, and its tracking branches say what it has.
        arguments = (
            "--ignore-missing",
            "--format=%H %s",
            "--stdin",
            self.tip,
            "--not",
            f"--remotes={self.remote.name}",
        )
        lines = self._git.run("log", *arguments, "--", stdin=known.encode()).decode(errors="replace").split("\n")
        commits = [line.partition(" ") for line in lines if line and not line.startswith(self._landed_commit)]
        if not commits:
            return ""
        named = [f"{commit[:8]} {quoted(subject)}" for commit, _, subject in commits[:_MAX_NAMED_COMMITS]]
        listing = ", ".join(named) + (", and more" if len(commits) > len(named) else "")
        text = f"This also published {counted(len(commits), 'commit')} of yours that {self.remote} lacked: {listing}."
        if os.path.isdir(f"{self._git.location.common_dir}/lfs/objects"):
            text += " No hook ran, so upload any LFS files in them with git lfs push."
        return text

    def open_request(self, *, started_from: str, summary: str) -> str:
        """Returns the URL of the branch's request, which is created if need be, or "" on no known forge."""
        source = self.remote.project
        if source is None or source.provider not in ("github", "gitlab"):
            return ""
        remote, target = request_target(self.remote, source)
        branches = self._remote_branches if remote == self.remote else remote.branches()
        base = started_from if started_from in branches and started_from != self._branch else ""
        title, body = request_text(self._commit_message(), summary)
        request = NewRequest(source, target, self._branch, self.tip, base, title, body)
        try:
            return open_request(request)
        except ForgeError as error:
            raise Refusal(Code.UNAVAILABLE, f"No request was opened: {error.reason} {error.detail}".strip()) from None

    def _commit_message(self) -> str:
        is_on_branch = self._owner.contains(self.tip, self._landed_commit)
        commit = self._landed_commit if is_on_branch else self.tip
        return self._git.run("log", "-1", "--format=%B", commit, "--").decode(errors="replace")


def request_text(commit_message: str, summary: str) -> tuple[str, str]:
    """Returns a request's title and body.

    The body is a code block. Outside one, a forge would act on a model's words as if they were the owner's: it would
    run quick actions such as /merge, notify the people mentioned, and fetch images.
    """
    subject, _, rest = commit_message.strip().partition("\n")
    text = escape_multiline("\n\n".join(part.strip() for part in (summary, rest) if part.strip()))
    if len(text.encode()) > _MAX_BODY_BYTES:
        text = text.encode()[:_MAX_BODY_BYTES].decode(errors="ignore") + "…"
    # GitLab ends a block at any line that starts with three backticks, and runs lines that start with a slash.
    text = re.sub(r"^(?=/|```)", " ", text, flags=re.MULTILINE)
    text = re.sub(r"`{10,}", "`" * 9, text)
    fence = "`" * max(3, max(map(len, re.findall(r"`+", text)), default=0) + 1)
    return one_line(subject, _MAX_TITLE_CHARS), f"{fence}text\n{text}\n{fence}"


def starting_branch(git: Git, base_ref: str) -> str:
    """Returns the name of the branch that a new draft starts from, or "" if it starts from none."""
    if not base_ref:
        return current_branch(git) or ""
    result = git.run_unchecked("rev-parse", "-q", "--verify", "--symbolic-full-name", "--end-of-options", base_ref)
    match = re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", result.output.decode(errors="replace").strip())
    return match[1] if match else ""
