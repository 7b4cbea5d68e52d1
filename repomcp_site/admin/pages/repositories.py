"""Registering checkouts, and each one's page."""

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from policies.audit import ADMIN
from policies.audit.search import AuditFilter
from policies.rules.presets import READ_ONLY, TEMPLATES
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.site import action, given, given_number, show, site
from repomcp_site.admin.tags import pill, when
from repos.checkout import registry
from repos.forge.polling import refresh_stale
from repos.index.reader import store_of
from repos.models import Repository
from sessions.models import Task, Workspace


@admin.register(Repository, site=site)
class RepositoryAdmin(ReadOnlyAdmin):
    route = "repositories"
    hint = "Register a checkout above. It starts read-only."
    change_list_template = "owner/repositories.html"
    list_display = ["name", "path", "policy", "status", "last_used"]
    list_select_related = ["policy"]
    search_fields = ["name", "path"]

    def status(self, row: Repository) -> str:
        return pill("enabled" if row.enabled else "disabled")

    def last_used(self, row: Repository) -> str:
        return when(row.last_used_at)

    def detail(self, request: HttpRequest, row: Repository) -> HttpResponse:
        if "X-Live" not in request.headers:
            registry.mark_used(row)
        workspaces = (
            Workspace.objects.live().filter(repository=row).select_related("session", "repository", "task", "grant")
        )
        tasks, events = Task.objects.filter(repository=row)[:10], AuditFilter(repository=row.name).page(10).events
        state = {"status": refresh_stale([row]).get(row.path), "index": store_of(row.location).describe()}
        return show(
            request,
            "repository",
            row.name,
            repository=row,
            tasks=tasks,
            workspaces=workspaces[:20],
            events=events,
            **state,
        )


@action
def repo_add(request: HttpRequest) -> str:
    policy = TEMPLATES.get(given(request, "policy"), READ_ONLY)
    repository = registry.register(path=given(request, "path"), name=given(request, "name"), policy=policy, actor=ADMIN)
    return f"Registered {repository.name}, with the {repository.policy} policy."


@action
def repo_switch(request: HttpRequest) -> str:
    repository, enabled = posted_repository(request), given(request, "state") == "on"
    registry.set_enabled(repository=repository, enabled=enabled, actor=ADMIN)
    return f"{repository.name} is {'enabled' if enabled else 'disabled, and its workspaces have ended'}."


@action
def repo_remove(request: HttpRequest) -> tuple[str, str]:
    registry.remove(repository=(repository := posted_repository(request)), actor=ADMIN)
    return f"Removed {repository.name}. Its checkout is untouched.", reverse("admin:repos_repository_changelist")


def posted_repository(request: HttpRequest) -> Repository:
    return Repository.objects.select_related("policy").get(pk=given_number(request, "repository"))
