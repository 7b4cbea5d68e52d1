"""Real Git repositories, and fake credentials in real formats."""

import os
import shutil
import subprocess
from pathlib import Path

import django

from policies.audit import CLI
from policies.rules.document import PolicyDocument
from policies.rules.presets import TEMPLATES
from repos.checkout import registry

_GIT_IDENTITY = {
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}

# Keeps the command line of `git add` within the system's limit.
_MAX_FORCED_PATHS = 2000

# Built from pieces, so that secret scanners don't report this file.
FORGE_TOKEN = "gh" + "p_" + "a1B2" * 9
CLOUD_KEY = "AK" + "IA" + "Q7" * 8
KEY_BODY = "MIIE" + "vQIBADANBgkqhkiG9w0B" * 3
PRIVATE_KEY = "-----BEGIN " + f"PRIVATE KEY-----\n{KEY_BODY}\n{KEY_BODY}\n-----END " + "PRIVATE KEY-----"


class Repo:
    """A checkout on disk. `repo / name` is a path in it, and `program` is the Git executable to use."""

    def __init__(self, path, program="git"):
        self.path = Path(path)
        self.program = program

    @classmethod
    def create(cls, path, files=None, *options, program="git"):
        """Runs `git init` with `options`, and commits `files` if there are any."""
        Path(path).mkdir(parents=True, exist_ok=True)
        repo = cls(Path(path).resolve(), program)
        repo.git("init", "-q", "-b", "main", *options)
        if files:
            repo.commit(files, "First")
        return repo

    def __truediv__(self, name):
        return self.path / name

    def git(self, *arguments, check=True, **environment):
        """Runs Git in the checkout, and returns its output without the final newline."""
        command = [self.program, "-c", "protocol.file.allow=always", "-c", "gc.auto=0", *map(str, arguments)]
        result = subprocess.run(
            command, cwd=self.path, env={**os.environ, **_GIT_IDENTITY, **environment}, capture_output=True
        )
        if check:
            assert result.returncode == 0, result.stderr
        return result.stdout.decode(errors="replace").removesuffix("\n")

    def write(self, files):
        """Writes text or bytes to each path. A content of None deletes the file."""
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files=None, message="Change", **environment):
        """Writes `files`, commits all changes, and returns the commit's id. Ignored paths in `files` are added too."""
        files = files or {}
        self.write(files)
        self.git("add", "-A")
        if written := [name for name, content in files.items() if content is not None]:
            self.git("add", "-f", "--", *written[:_MAX_FORCED_PATHS], GIT_LITERAL_PATHSPECS="1")
        self.git("commit", "-q", "--allow-empty", "-m", message, **environment)
        return self.git("rev-parse", "HEAD")

    def snapshot(self, *, with_git=False):
        """Returns the mode and content of every path, for comparing the checkout before and after."""
        entries = {}
        for folder, folders, names in os.walk(self.path):
            folders[:] = [name for name in folders if with_git or name != ".git"]
            for path in (Path(folder, name) for name in (*folders, *names)):
                content = path.read_bytes() if path.is_file() and not path.is_symlink() else None
                entries[str(path.relative_to(self.path))] = (path.lstat().st_mode, content)
        return entries


def real_project(path):
    """Creates a checkout of thousands of real files, from Django's installed source."""
    shutil.copytree(Path(django.__file__).parent, path / "django", ignore=shutil.ignore_patterns("__pycache__"))
    repo = Repo.create(path)
    repo.commit(message="Import Django")
    return repo


def registered(repo, policy="read-only", name=""):
    """Registers the checkout, sets its `record` and `name`, and returns it.

    `policy` is a template's name, or a dictionary of keys that override the coding template's.
    """
    if isinstance(policy, dict):
        document = PolicyDocument.model_validate({**TEMPLATES["coding"].as_json(), **policy})
    else:
        document = TEMPLATES[policy]
    repo.record = registry.register(path=str(repo.path), name=name, policy=document, actor=CLI)
    repo.name = repo.record.name
    return repo
