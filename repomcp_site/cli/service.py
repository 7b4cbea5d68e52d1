"""Running the server at login."""

import sys
import time
from contextlib import suppress

from policies.audit import CLI
from policies.refusal import Code, Refusal
from repomcp_site.cli import serve_options as option
from repomcp_site.cli.output import Output, command, group
from repomcp_site.install.runtime import DEFAULT_ADMIN_PORT, DEFAULT_PORT, command_line, command_name, running_server
from repomcp_site.service.launchd import Launchd
from repomcp_site.service.manager import Manager, service_environment
from repomcp_site.service.systemd import Systemd
from repomcp_site.tunnels.monitor import prepare_tunnel
from repomcp_site.tunnels.options import Kind, TunnelOptions
from repos.checkout import registry
from repos.system.durable import write_durably

service = group("Run the server at login, as a launchd agent or a systemd user unit.")

_WATCHED_S = 8


@command(service)
def install(
    paths: option.Paths = None,
    port: option.Port = DEFAULT_PORT,
    admin_port: option.AdminPort = DEFAULT_ADMIN_PORT,
    no_browser: option.NoBrowser = True,
    tunnel: option.Tunnel = Kind.NONE,
    public_url: option.PublicUrl = "",
    tunnel_port: option.TunnelPort = None,
    tunnel_id: option.TunnelId = "",
    tunnel_auth: option.TunnelAuth = None,
    role: option.Role = "",
) -> Output:
    """Install and start the service, with these options and this shell's PATH and settings."""
    wanted = option.checked(TunnelOptions(tunnel, public_url, tunnel_port, tunnel_id, tunnel_auth, role))
    for path in paths or ():
        registry.checkout_at(path)
    prepare_tunnel(wanted, unattended=False)
    for path in paths or ():
        registry.ensure_registered(path=path, actor=CLI)
    manager, ports = _manager(), ("--port", str(port), "--admin-port", str(admin_port))
    serve = [*command_line(), "up", *ports, "--no-browser", "--unattended", *wanted.arguments()]
    if manager.file.exists():
        with suppress(Refusal):
            manager.stop()
    write_durably(manager.file, manager.definition(serve, service_environment()))
    manager.enable()
    if running_server() and not manager.is_running():
        return _state(manager, f"Installed. Stop the server that is running, then run: {command_name()} service start")
    return _start(manager)


@command(service)
def start() -> Output:
    """Start the service."""
    if not (manager := _installed()).is_running() and running_server():
        raise Refusal(Code.CONFLICT, "repomcp is already running outside the service. Stop that one first.")
    return _start(manager)


@command(service)
def stop() -> Output:
    """Stop the service until the next login."""
    (manager := _installed()).stop()
    return _state(manager, "Stopped.")


@command(service)
def status() -> Output:
    """Say whether the service is installed and running."""
    if not (manager := _manager()).file.exists():
        return _state(manager, "The service is not installed.")
    about = f"It is defined in {manager.file}\nFor its output: {manager.where_output_goes()}"
    return _state(manager, f"The service is {'running' if manager.is_running() else 'stopped'}.\n{about}")


@command(service)
def uninstall() -> Output:
    """Stop and remove the service. The state folder stays."""
    if (manager := _manager()).file.exists():
        try:
            manager.disable()
        except Refusal:
            if manager.is_running():
                raise
        manager.file.unlink()
    return _state(manager, "The service is not installed any more. Sessions, a tunnel's included, last until revoked.")


def _start(manager: Manager) -> Output:
    manager.start()
    deadline = time.monotonic() + _WATCHED_S
    while running_server() is None and time.monotonic() < deadline:
        time.sleep(0.1)
    if running_server():
        return _state(manager, f"The service is running. For its addresses, run: {command_name()} status")
    return _state(manager, f"The service was started, and does not answer yet. See: {manager.where_output_goes()}")


def _manager() -> Manager:
    return Launchd() if sys.platform == "darwin" else Systemd()


def _installed() -> Manager:
    if not (manager := _manager()).file.exists():
        raise Refusal(Code.NOT_FOUND, f"The service is not installed. Run: {command_name()} service install")
    return manager


def _state(manager: Manager, text: str) -> Output:
    installed = manager.file.exists()
    return Output(
        {"installed": installed, "running": installed and manager.is_running(), "file": str(manager.file)}, text
    )
