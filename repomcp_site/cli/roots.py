"""The `root` commands, which manage the folders that discovery scans."""

from typing import Annotated

import typer

from policies.audit import CLI
from repomcp_site.cli.output import Output, command, group, table
from repos.checkout import discovery
from repos.models import RootFolder

root = group("Name the folders in which agents may locate checkouts.")


@command(root)
def add(path: str, profile: Annotated[str, typer.Option(help="A named group of roots.")] = "default") -> Output:
    """Add a root folder. Agents can locate its checkouts and see their status, but read only registered ones."""
    added = discovery.add_root(path=path, profile=profile, actor=CLI)
    return Output({"path": added.path, "profile": added.profile}, f"Added {added.path} to the profile {added.profile}.")


@command(root, "list")
def list_roots() -> Output:
    """List the root folders, with how many checkouts each holds."""
    scans = discovery.scan_roots(RootFolder.objects.all())
    rows = (
        {
            "path": scan.root.path,
            "profile": scan.root.profile,
            "repositories": len(scan.checkouts),
            "cut_by": scan.cut or None,
        }
        for scan in scans
    )
    return table(rows, "profile", "repositories", "cut_by", "path", empty="There is no root folder.")


@command(root)
def remove(path: str) -> Output:
    """Remove a root folder. Registered checkouts stay."""
    discovery.remove_root(path=path, actor=CLI)
    return Output({"path": path, "removed": True}, f"Removed {path}.")
