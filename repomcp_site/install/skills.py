"""Installs repomcp's skill in the folders where Claude Code and Codex look for a user's skills."""

import hashlib
import os
import re
from enum import StrEnum
from pathlib import Path

from django.template.loader import render_to_string

from policies.refusal import Code, Refusal
from repomcp_site.install.runtime import command_name
from repos.system.durable import write_durably


class Client(StrEnum):
    CLAUDE = "claude"
    CODEX = "codex"


def install_skill(clients: list[Client], *, force: bool) -> dict[Client, Path]:
    """Writes the skill for each client and returns the paths. Without `force`, raises if the owner edited one."""
    paths = {client: _config_folder(client) / "skills" / "repomcp" / "SKILL.md" for client in clients}
    for path in paths.values():
        if not force and path.exists() and not _is_unedited(path.read_bytes()):
            raise Refusal(Code.CONFLICT, f"{path} has been edited. Move it away, or give --force.")
    text = render_to_string("skill/SKILL.md", {"repomcp": command_name()}).encode()
    for path in paths.values():
        write_durably(path, _with_checksum(text))
    return paths


def _config_folder(client: Client) -> Path:
    if client == Client.CLAUDE:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    return Path.home() / ".agents"


def _with_checksum(text: bytes) -> bytes:
    """Appends a checksum line, by which a later release can tell whether the owner edited the file."""
    checksum = hashlib.sha256(text).hexdigest()[:16]
    return text + f"<!-- {checksum} -->\n".encode()


def _is_unedited(content: bytes) -> bool:
    text = re.sub(rb"<!-- \w+ -->\n\Z", b"", content)
    return _with_checksum(text) == content
