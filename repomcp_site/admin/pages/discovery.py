"""Root folders, and the checkouts inside them."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_GET

from policies.audit import ADMIN
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.forms import TextField
from repomcp_site.admin.site import page, render_page
from repos.checkout import discovery, registry
from repos.models import Repository, RootFolder


class PathForm(forms.Form):
    path = TextField()


class AddRootForm(PathForm):
    profile = TextField()


@page("discovery/", "discovery")
@require_GET
def root_folders(request: HttpRequest) -> HttpResponse:
    registered = {repository.path: repository for repository in Repository.objects.all()}
    scans = []
    for scan in discovery.scan_roots(RootFolder.objects.all()):
        checkouts = [(checkout.root, registered.get(checkout.root)) for checkout in scan.checkouts]
        scans.append((scan, checkouts))
    return render_page(request, "discovery", "Discovery", scans=scans)


@action(AddRootForm)
def root_add(request: HttpRequest, form: AddRootForm) -> Success:
    root = discovery.add_root(path=form.cleaned_data["path"], profile=form.cleaned_data["profile"], actor=ADMIN)
    return Success(f"Added {root}.")


@action(PathForm)
def root_remove(request: HttpRequest, form: PathForm) -> Success:
    discovery.remove_root(path=form.cleaned_data["path"], actor=ADMIN)
    return Success("Removed the root folder. Its registered checkouts stay registered.")


@action(PathForm)
def repo_register(request: HttpRequest, form: PathForm) -> Success:
    repository = registry.ensure_registered(path=form.cleaned_data["path"], actor=ADMIN)
    return Success(f"Registered {repository.name}, read-only.")
