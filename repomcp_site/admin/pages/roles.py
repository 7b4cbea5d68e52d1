"""Roles. Built-in ones can be viewed and duplicated; custom ones can also be edited and removed."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_GET

from policies.audit import ADMIN
from policies.models import Role
from policies.refusal import Refusal
from policies.rules.permissions import Permission
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.forms import FilterForm, NumberField, TextField, TextListField
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.site import page, render_page, site
from repomcp_site.admin.tags import admin_url, pill
from repos.models import Repository
from sessions.access.roles import remove_role, save_role
from sessions.authority import boundary


class DuplicateFilter(FilterForm):
    """The id of the role that a new role starts as a copy of."""

    like = NumberField(required=False)


class SaveRoleForm(forms.Form):
    """The role editor. Without an id it creates a role.

    `save_role` checks the name, permissions and roots, so that the editor can show a problem without losing the input.
    """

    id = NumberField(required=False)
    name = TextField(required=False)
    permission = TextListField(required=False)
    reach = forms.ChoiceField(choices=[("all", "all"), ("some", "some")])
    repository = TextListField(required=False)
    roots = TextField(required=False)

    def role_values(self) -> dict[str, Any]:
        """Returns the arguments for `save_role`."""
        data = self.cleaned_data
        restricted = data["reach"] == "some"
        repositories = []
        roots = []
        # The browser sends these two fields even while the page hides them.
        if restricted:
            ticked = data["repository"]
            repositories = [repository for repository in Repository.objects.all() if repository.name in ticked]
            roots = [line.strip() for line in data["roots"].splitlines() if line.strip()]
        return {
            "name": data["name"],
            "permissions": data["permission"],
            "restricted": restricted,
            "repositories": repositories,
            "roots": roots,
        }


class RemoveRoleForm(forms.Form):
    id = NumberField()


@admin.register(Role, site=site)
class RoleAdmin(ReadOnlyAdmin):
    route = "roles"
    change_list_template = "owner/roles.html"
    list_display = ["name", "kind", "reach", "allows"]

    def kind(self, role: Role) -> str:
        return pill("built in" if role.built_in else "custom")

    def reach(self, role: Role) -> str:
        return "Chosen repositories" if role.restricted else "Every repository"

    def allows(self, role: Role) -> str:
        return " · ".join(permission.label for permission in Permission if permission in role.permissions)

    def detail(self, request: HttpRequest, role: Role) -> HttpResponse:
        return _render_editor(request, role, _saved_values(role))


@page("roles/new/", "role_new")
@require_GET
def new_role(request: HttpRequest) -> HttpResponse:
    original = Role.objects.filter(pk=DuplicateFilter.read(request)["like"]).first()
    if original is None:
        return _render_editor(request, None, {})
    return _render_editor(request, None, {**_saved_values(original), "name": f"{original.name}-copy"})


@action(SaveRoleForm)
def role_save(request: HttpRequest, form: SaveRoleForm) -> Success | HttpResponse:
    role_id = form.cleaned_data["id"]
    role = None if role_id is None else Role.objects.get(pk=role_id)
    values = form.role_values()
    try:
        saved = save_role(role=role, actor=ADMIN, **values)
    except Refusal as refusal:
        return _render_editor(request, role, values, refusal.message)
    return Success(f"Saved the role {saved.name}. It applies from each session's next call.", admin_url(saved))


@action(RemoveRoleForm)
def role_remove(request: HttpRequest, form: RemoveRoleForm) -> Success:
    role = Role.objects.get(pk=form.cleaned_data["id"])
    remove_role(role=role, actor=ADMIN)
    return Success(f"Removed the role {role.name}.", reverse("admin:policies_role_changelist"))


def _saved_values(role: Role) -> dict[str, Any]:
    return {
        "name": role.name,
        "permissions": role.permissions,
        "restricted": role.restricted,
        "repositories": boundary.named_repositories(role),
        "roots": role.roots,
    }


def _render_editor(request: HttpRequest, role: Role | None, values: dict[str, Any], problem: str = "") -> HttpResponse:
    return render_page(
        request,
        "role",
        f"Role {role}" if role else "New role",
        role=role,
        values=values,
        problem=problem,
        all_permissions=list(Permission),
        all_repositories=Repository.objects.all(),
    )
