"""The URL configuration of the admin listener."""

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import path

from repomcp_site.admin import handover
from repomcp_site.admin.pages import (
    activity,
    approval_shortcuts,
    approvals,
    audit,
    changes,
    connect,
    discovery,
    draft_actions,
    draft_comments,
    drafts,
    graph,
    home,
    jobs,
    policy,
    reports,
    repositories,
    roles,
    runs,
    sessions,
    tasks,
    undo,
    workspaces,
)
from repomcp_site.admin.site import render_page, signed_out, site

# Importing a module registers its pages and actions.
PAGES = (
    home,
    approvals,
    approval_shortcuts,
    activity,
    repositories,
    discovery,
    policy,
    drafts,
    draft_actions,
    draft_comments,
    tasks,
    changes,
    undo,
    jobs,
    runs,
    reports,
    graph,
    sessions,
    connect,
    roles,
    workspaces,
    audit,
)

urlpatterns = [path(f"{settings.ADMIN_PATH}/", site.urls), handover.route]


def handler404(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Renders the 404 page. Anyone but the owner gets the sign-in page, which never reveals the admin's path."""
    is_owner = site.has_permission(request)
    response = render_page(request, "not_found", "Not found", is_error_page=True) if is_owner else signed_out(request)
    response.status_code = 404
    return response
