"""Built-in roles, to read and duplicate; custom ones, to edit."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_GET

from policies.audit import ADMIN
from policies.models import Role
from policies.refusal import Refusal
from policies.rules.permissions import Permission
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.site import action, given, given_number, page, show, site
from repomcp_site.admin.tags import address, pill
from repos.models import Repository
from sessions.access.roles import remove_role, save_role
from sessions.authority import boundary


@admin.register(Role, site=site)
class RoleAdmin(ReadOnlyAdmin):
    route = "roles"
    change_list_template = "owner/roles.html"
    list_display = ["name", "origin", "reach", "allows"]

    @admin.display(description="Kind")
    def origin(self, row: Role) -> str:
        return pill("built in" if row.built_in else "custom")

    def reach(self, row: Role) -> str:
        return "Chosen repositories" if row.restricted else "Every repository"

    def allows(self, row: Role) -> str:
        return " · ".join(each.label for each in Permission if each in row.permissions)

    def detail(self, request: HttpRequest, row: Role) -> HttpResponse:
        return _form(request, row, _values_of(row))


@page("roles/new/", "role_new")
@require_GET
def new_role(request: HttpRequest) -> HttpResponse:
    model = Role.objects.filter(pk=given_number(request, "like")).first()
    return _form(request, None, {**_values_of(model), "name": f"{model.name}-copy"} if model else {})


@action
def role_save(request: HttpRequest) -> tuple[str, str] | HttpResponse:
    role = Role.objects.get(pk=given_number(request, "id")) if given(request, "id") else None
    restricted, chosen = given(request, "reach") == "some", request.POST.getlist("repository")
    values: dict[str, Any] = {
        "name": given(request, "name"),
        "permissions": request.POST.getlist("permission"),
        "restricted": restricted,
        "repositories": [each for each in Repository.objects.all() if restricted and each.name in chosen],
        "roots": [line.strip() for line in given(request, "roots").splitlines() if restricted and line.strip()],
    }
    try:
        saved = save_role(role=role, actor=ADMIN, **values)
    except Refusal as refusal:
        return _form(request, role, values, refusal.message)
    return f"Saved the role {saved.name}. It applies from each session's next call.", address(saved)


@action
def role_remove(request: HttpRequest) -> tuple[str, str]:
    remove_role(role=(role := Role.objects.get(pk=given_number(request, "id"))), actor=ADMIN)
    return f"Removed the role {role.name}.", reverse("admin:policies_role_changelist")


def _values_of(role: Role) -> dict[str, Any]:
    values = {name: getattr(role, name) for name in ("name", "permissions", "restricted", "roots")}
    return {**values, "repositories": boundary.named_repositories(role)}


def _form(request: HttpRequest, role: Role | None, values: dict[str, Any], problem: str = "") -> HttpResponse:
    choices = {"all_permissions": list(Permission), "all_repositories": Repository.objects.all()}
    return show(
        request, "role", f"Role {role}" if role else "New role", role=role, values=values, problem=problem, **choices
    )
