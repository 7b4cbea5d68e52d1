"""Puts our skill where Claude Code and Codex look for a user's own."""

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
    paths = {client: _home_of(client) / "skills" / "repomcp" / "SKILL.md" for client in clients}
    for path in paths.values():
        if not force and path.exists() and not _is_untouched(path.read_bytes()):
            raise Refusal(Code.CONFLICT, f"{path} has changes that are not ours. Move it away, or give --force.")
    text = render_to_string("skill/SKILL.md", {"repomcp": command_name()}).encode()
    for path in paths.values():
        write_durably(path, _sealed(text))
    return paths


def _home_of(client: Client) -> Path:
    if client == Client.CLAUDE:
        return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    return Path.home() / ".agents"


def _sealed(text: bytes) -> bytes:
    """The last line lets a later release tell its own text from the owner's."""
    return text + b"<!-- %b -->\n" % hashlib.sha256(text).hexdigest()[:16].encode()


def _is_untouched(found: bytes) -> bool:
    return _sealed(re.sub(rb"<!-- \w+ -->\n\Z", b"", found)) == found
