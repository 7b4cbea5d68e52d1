"""Registering, enabling and removing repositories, and each repository's page."""

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from policies.audit import ADMIN
from policies.audit.search import AuditFilter
from policies.rules.presets import READ_ONLY, TEMPLATES
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.forms import NumberField, SwitchField, TextField
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.site import is_live_refresh, render_page, site
from repomcp_site.admin.tags import pill, timestamp
from repos.checkout import registry
from repos.forge.polling import refresh_stale
from repos.index.reader import store_of
from repos.models import Repository
from sessions.models import Task, Workspace

_TASKS_SHOWN = 10
_WORKSPACES_SHOWN = 20
_EVENTS_SHOWN = 10


class RepositoryForm(forms.Form):
    """Names one repository by its id."""

    repository = NumberField()

    def get_repository(self) -> Repository:
        return Repository.objects.select_related("policy").get(pk=self.cleaned_data["repository"])


class SwitchRepositoryForm(RepositoryForm):
    state = SwitchField()


class AddRepositoryForm(forms.Form):
    path = TextField()
    name = TextField(required=False)
    policy = forms.ChoiceField(required=False, choices=[(name, name) for name in TEMPLATES])


@admin.register(Repository, site=site)
class RepositoryAdmin(ReadOnlyAdmin):
    route = "repositories"
    empty_message = "Register a checkout above. It starts read-only."
    change_list_template = "owner/repositories.html"
    list_display = ["name", "path", "policy", "status", "last_used"]
    list_select_related = ["policy"]
    search_fields = ["name", "path"]

    def status(self, repository: Repository) -> str:
        return pill("enabled" if repository.enabled else "disabled")

    def last_used(self, repository: Repository) -> str:
        return timestamp(repository.last_used_at)

    def detail(self, request: HttpRequest, repository: Repository) -> HttpResponse:
        if not is_live_refresh(request):
            registry.mark_used(repository)
        workspaces = Workspace.objects.live().filter(repository=repository)
        return render_page(
            request,
            "repository",
            repository.name,
            repository=repository,
            tasks=Task.objects.filter(repository=repository)[:_TASKS_SHOWN],
            workspaces=workspaces.select_related("session", "repository", "task", "grant")[:_WORKSPACES_SHOWN],
            events=AuditFilter(repository=repository.name).page(_EVENTS_SHOWN).events,
            status=refresh_stale([repository]).get(repository.path),
            index=store_of(repository.location).describe(),
        )


@action(AddRepositoryForm)
def repo_add(request: HttpRequest, form: AddRepositoryForm) -> Success:
    values = form.cleaned_data
    policy = TEMPLATES.get(values["policy"], READ_ONLY)
    repository = registry.register(path=values["path"], name=values["name"], policy=policy, actor=ADMIN)
    return Success(f"Registered {repository.name}, with the {repository.policy} policy.")


@action(SwitchRepositoryForm)
def repo_switch(request: HttpRequest, form: SwitchRepositoryForm) -> Success:
    repository = form.get_repository()
    enabled = form.cleaned_data["state"]
    registry.set_enabled(repository=repository, enabled=enabled, actor=ADMIN)
    if enabled:
        return Success(f"{repository.name} is enabled.")
    return Success(f"{repository.name} is disabled, and its workspaces have ended.")


@action(RepositoryForm)
def repo_remove(request: HttpRequest, form: RepositoryForm) -> Success:
    repository = form.get_repository()
    registry.remove(repository=repository, actor=ADMIN)
    list_url = reverse("admin:repos_repository_changelist")
    return Success(f"Removed {repository.name}. Its checkout is untouched.", list_url)
