"""Real Git repositories, and credentials that only look real."""

import os
import shutil
import subprocess
from pathlib import Path

import django

from policies.audit import CLI
from policies.rules.document import PolicyDocument
from policies.rules.presets import TEMPLATES
from repos.checkout import registry

IDENTITY = {
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}

# In pieces, so that no scanner takes this file for a leak.
FORGE_TOKEN = "gh" + "p_" + "a1B2" * 9
CLOUD_KEY = "AK" + "IA" + "Q7" * 8
KEY_BODY = "MIIE" + "vQIBADANBgkqhkiG9w0B" * 3
PRIVATE_KEY = "-----BEGIN " + f"PRIVATE KEY-----\n{KEY_BODY}\n{KEY_BODY}\n-----END " + "PRIVATE KEY-----"


class Repo:
    def __init__(self, path, program="git"):
        self.path, self.program = Path(path), program

    @classmethod
    def create(cls, path, files=None, *options, program="git"):
        Path(path).mkdir(parents=True, exist_ok=True)
        repo = cls(Path(path).resolve(), program)
        repo.git("init", "-q", "-b", "main", *options)
        if files:
            repo.commit(files, "First")
        return repo

    def __truediv__(self, name):
        return self.path / name

    def git(self, *arguments, check=True, **environment):
        command = [self.program, "-c", "protocol.file.allow=always", "-c", "gc.auto=0", *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.path, env={**os.environ, **IDENTITY, **environment}, capture_output=True
        )
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout.decode(errors="replace").removesuffix("\n")

    def write(self, files):
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files=None, message="Change", **environment):
        self.write(files or {})
        self.git("add", "-A")
        if present := [name for name, content in (files or {}).items() if content is not None]:
            self.git("add", "-f", "--", *present[:2000], GIT_LITERAL_PATHSPECS="1")
        self.git("commit", "-q", "--allow-empty", "-m", message, **environment)
        return self.git("rev-parse", "HEAD")

    def snapshot(self, *, with_git=False):
        """Every name, mode and byte."""
        found = {}
        for folder, folders, names in os.walk(self.path):
            folders[:] = [name for name in folders if with_git or name != ".git"]
            for path in (Path(folder, name) for name in (*folders, *names)):
                content = path.read_bytes() if path.is_file() and not path.is_symlink() else None
                found[str(path.relative_to(self.path))] = (path.lstat().st_mode, content)
        return found


def real_project(path):
    """Django's installed source, as a checkout of thousands of real files."""
    shutil.copytree(Path(django.__file__).parent, path / "django", ignore=shutil.ignore_patterns("__pycache__"))
    repo = Repo.create(path)
    repo.commit(message="Import Django")
    return repo


def registered(repo, policy="read-only", name=""):
    """`policy` is a template's name, or keys to lay over the coding template."""
    if isinstance(policy, dict):
        document = PolicyDocument.model_validate({**TEMPLATES["coding"].as_json(), **policy})
    else:
        document = TEMPLATES[policy]
    repo.record = registry.register(path=str(repo.path), name=name, policy=document, actor=CLI)
    repo.name = repo.record.name
    return repo
