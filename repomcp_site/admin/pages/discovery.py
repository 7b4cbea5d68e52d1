"""Root folders, and the checkouts found in them."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_GET

from policies.audit import ADMIN
from repomcp_site.admin.site import action, given, page, show
from repos.checkout import discovery, registry
from repos.models import Repository, RootFolder


@page("discovery/", "discovery")
@require_GET
def found(request: HttpRequest) -> HttpResponse:
    known = {each.path: each for each in Repository.objects.all()}
    scans = discovery.scan_roots(RootFolder.objects.all())
    listed = [(scan, [(each.root, known.get(each.root)) for each in scan.checkouts]) for scan in scans]
    return show(request, "discovery", "Discovery", scans=listed)


@action
def root_add(request: HttpRequest) -> str:
    return f"Added {discovery.add_root(path=given(request, 'path'), profile=given(request, 'profile'), actor=ADMIN)}."


@action
def root_remove(request: HttpRequest) -> str:
    discovery.remove_root(path=given(request, "path"), actor=ADMIN)
    return "Removed the root folder. Registered checkouts stay."


@action
def repo_register(request: HttpRequest) -> str:
    return f"Registered {registry.ensure_registered(path=given(request, 'path'), actor=ADMIN).name}, read-only."
