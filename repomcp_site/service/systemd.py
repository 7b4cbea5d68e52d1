import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from policies.refusal import Refusal
from repomcp_site.service.manager import Manager, control

UNIT = "repomcp.service"

_TEMPLATE = """\
[Unit]
Description=repomcp: scoped access to Git checkouts for AI clients

[Service]
ExecStart={command}
{environment}
Restart=on-failure
RestartSec=5
KillMode=mixed

[Install]
WantedBy=default.target
"""


class Systemd(Manager):
    @property
    def file(self) -> Path:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd", "user", UNIT)

    def definition(self, command: Sequence[str], environment: Mapping[str, str]) -> bytes:
        words = [_quoted(command[0]), *(_quoted(word).replace("$", "$$") for word in command[1:])]
        lines = (f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items())
        return os.fsencode(_TEMPLATE.format(command=" ".join(words), environment="\n".join(lines)))

    def enable(self) -> None:
        _systemctl("daemon-reload")
        _systemctl("enable", UNIT)

    def disable(self) -> None:
        _systemctl("disable", "--now", UNIT)

    def start(self) -> None:
        _systemctl("start", UNIT)

    def stop(self) -> None:
        _systemctl("stop", UNIT)

    def is_running(self) -> bool:
        try:
            return _systemctl("is-active", UNIT).strip() == "active"
        except Refusal:
            return False

    def where_output_goes(self) -> str:
        return f"journalctl --user -u {UNIT}"


def _systemctl(*arguments: str) -> str:
    return control("systemctl", "--user", *arguments)


def _quoted(text: str) -> str:
    escaped = "".join(f"\\x{ord(char):02x}" if char < " " or char in '"\\' else char for char in text)
    return f'"{escaped.replace("%", "%%")}"'
