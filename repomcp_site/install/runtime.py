"""What the running server says about itself, for the commands, the admin and its own children."""

import fcntl
import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from django.conf import settings

from policies.refusal import Code, Refusal
from repos.system.durable import write_durably
from repos.system.locking import wait_for_lock

DEFAULT_PORT = 8741
DEFAULT_ADMIN_PORT = 8742


@dataclass(frozen=True)
class Runtime:
    pid: int = 0
    port: int = DEFAULT_PORT
    admin_port: int = DEFAULT_ADMIN_PORT
    ready: bool = False
    # One of none, cloudflare, openai and own.
    tunnel: str = "none"
    tunnel_port: int = 0
    # One of starting, healthy and down.
    tunnel_state: str = ""
    # The origin at which the tunnel listener is reached from outside.
    public_origin: str = ""
    # The address of /mcp as the tunnel's clients know it.
    tunnel_url: str = ""

    @property
    def origin(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def mcp_url(self) -> str:
        return f"{self.origin}/mcp"

    @property
    def working_tunnel_url(self) -> str | None:
        return self.tunnel_url if self.tunnel_state == "healthy" else None

    def link_urls(self, token: str) -> dict[str, str]:
        """OpenAI's tunnel passes no path on, so there the token must go in a header."""
        local = f"{self.origin}/t/{token}/mcp"
        url = f"{self.public_origin}/t/{token}/mcp" if self.public_origin else self.tunnel_url or local
        return {"url": url, "local_url": local}

    def connect_commands(self) -> dict[str, str]:
        return {
            "Claude Code": f"claude mcp add --transport http repomcp {self.mcp_url}",
            "Codex": f"codex mcp add repomcp --url {self.mcp_url}",
        }

    def publish(self) -> None:
        write_durably(_path("server.json"), json.dumps(asdict(self)).encode(), sync=False)


def last_runtime() -> Runtime:
    """Of the server that runs, or ran last."""
    try:
        stored = json.loads(_path("server.json").read_bytes())
        return Runtime(**{field.name: stored[field.name] for field in fields(Runtime) if field.name in stored})
    except (OSError, ValueError, TypeError):
        return Runtime()


def running_server() -> Runtime | None:
    with _path("server.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            runtime = last_runtime()
            return runtime if runtime.ready and str(runtime.pid) == _path("server.lock").read_text() else None
    return None


def reachable_runtime() -> Runtime:
    """Where the server is, or will probably be: a tunnel's address does not outlive it."""
    last = last_runtime()
    return running_server() or Runtime(port=last.port, admin_port=last.admin_port)


@contextmanager
def sole_server() -> Iterator[None]:
    with _path("server.lock").open("a") as lock:
        # A command that only looks holds the lock for an instant.
        if not wait_for_lock(lock.fileno(), 0.2):
            remedy = f"Stop it first, or add a checkout to it with: {command_name()} repo add PATH"
            raise Refusal(Code.CONFLICT, f"repomcp is already running, at {last_runtime().mcp_url}. {remedy}")
        lock.truncate(0)
        lock.write(str(os.getpid()))
        lock.flush()
        yield


def command_line() -> list[str]:
    """Starts this same install, from any folder."""
    script = Path(sys.executable).with_name("repomcp")
    return [str(script)] if script.exists() else [sys.executable, "-P", "-m", "repomcp_site"]


def command_name() -> str:
    """The command as the owner can really type it."""
    on_path, own = shutil.which("repomcp"), command_line()
    return "repomcp" if on_path and os.path.realpath(on_path) == os.path.realpath(own[0]) else shlex.join(own)


def _path(name: str) -> Path:
    return Path(settings.STATE_DIR) / name
