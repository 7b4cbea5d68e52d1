"""The options that `up` and `service install` share."""

from typing import Annotated

import typer

from repomcp_site.tunnels.options import DEFAULT_TUNNEL_PORT, Auth, Kind, TunnelOptions, public_origin

Paths = Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="Checkouts to register, read-only.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The agent listener's port; 0 picks a free one.")]
AdminPort = Annotated[int, typer.Option(min=0, max=65535, help="The admin's port; 0 picks a free one.")]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Don't open the admin.")]
Tunnel = Annotated[Kind, typer.Option(help="Run a tunnel, for ChatGPT.")]
PublicUrl = Annotated[str, typer.Option(metavar="URL", help="The HTTPS address of a tunnel that you run.")]
TunnelPort = Annotated[
    int | None, typer.Option(min=0, max=65535, help=f"The tunnel listener's port; usually {DEFAULT_TUNNEL_PORT}.")
]
TunnelId = Annotated[str, typer.Option(metavar="ID", help="The id of OpenAI's tunnel. It is remembered.")]
TunnelAuth = Annotated[Auth | None, typer.Option(help="For OpenAI's tunnel: a link session (the default), or OAuth.")]
Role = Annotated[str, typer.Option(help="That link session's role; at first developer.")]


def checked(options: TunnelOptions) -> TunnelOptions:
    """Returns the options unchanged. Raises if they conflict, or if the public URL is invalid."""
    if problem := options.usage_error():
        raise typer.BadParameter(problem)
    if options.public_url:
        public_origin(options.public_url)
    return options
