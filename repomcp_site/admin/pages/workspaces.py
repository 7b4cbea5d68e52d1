"""The lists of workspaces and grants, and revoking them."""

from django.contrib import admin
from django.http import HttpRequest

from policies.audit import ADMIN
from repomcp_site.admin.actions import Success, action
from repomcp_site.admin.forms import IdForm
from repomcp_site.admin.lists import ReadOnlyAdmin
from repomcp_site.admin.site import site
from repomcp_site.admin.tags import action_button, admin_link, pill, timestamp
from sessions.models import Grant, Workspace
from sessions.workspaces import grants, workspaces


@admin.register(Workspace, site=site)
class WorkspaceAdmin(ReadOnlyAdmin):
    route = "workspaces"
    empty_message = "A model opens a workspace to read, review or change one checkout."
    list_display = ["held_by", "checkout", "mode", "for_task", "status", "opened", "revoke"]
    list_display_links = None
    list_select_related = ["session", "repository", "task"]
    search_fields = ["session__name", "repository__name"]
    list_filter = ["mode"]

    def held_by(self, workspace: Workspace) -> str:
        return admin_link(workspace.session)

    def checkout(self, workspace: Workspace) -> str:
        return admin_link(workspace.repository)

    @admin.display(description="Task")
    def for_task(self, workspace: Workspace) -> str:
        return admin_link(workspace.task)

    def status(self, workspace: Workspace) -> str:
        return pill(workspace.state)

    def opened(self, workspace: Workspace) -> str:
        return timestamp(workspace.created_at)

    @admin.display(description="")
    def revoke(self, workspace: Workspace) -> str:
        if workspace.state != "open":
            return ""
        return action_button("workspace-revoke", "Revoke", style="danger", id=workspace.pk)


@admin.register(Grant, site=site)
class GrantAdmin(ReadOnlyAdmin):
    route = "grants"
    empty_message = "A grant is made when you approve a request to write, or issue one on a task's page."
    list_display = ["id", "for_task", "powers", "status", "issued", "revoke"]
    list_display_links = None
    list_select_related = ["task__repository"]

    @admin.display(description="Task")
    def for_task(self, grant: Grant) -> str:
        return admin_link(grant.task)

    def status(self, grant: Grant) -> str:
        return pill(grant.state)

    def issued(self, grant: Grant) -> str:
        return timestamp(grant.created_at)

    @admin.display(description="")
    def revoke(self, grant: Grant) -> str:
        if grant.state not in ("ready", "used"):
            return ""
        return action_button("grant-revoke", "Revoke", style="danger", id=grant.pk)


@action(IdForm)
def workspace_revoke(request: HttpRequest, form: IdForm) -> Success:
    workspace = workspaces.get_workspace(form.cleaned_data["id"])
    workspaces.close_workspace(workspace=workspace, closed_as="revoked", actor=ADMIN)
    return Success("Revoked the workspace.")


@action(IdForm)
def grant_revoke(request: HttpRequest, form: IdForm) -> Success:
    grant = grants.get_grant(form.cleaned_data["id"])
    grants.revoke_grant(grant=grant, actor=ADMIN)
    return Success("Revoked the grant.")
