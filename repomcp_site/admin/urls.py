from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import path

from repomcp_site.admin.pages import (
    approvals,
    audit,
    discovery,
    graph,
    home,
    jobs,
    policy,
    repositories,
    roles,
    runs,
    sessions,
    tasks,
)
from repomcp_site.admin.site import show, signed_out, site

# Importing a module registers its pages.
PAGES = (home, approvals, repositories, discovery, policy, tasks, jobs, runs, graph, sessions, roles, audit)

urlpatterns = [path(f"{settings.ADMIN_PATH}/", site.urls)]


def handler404(request: HttpRequest, exception: Exception) -> HttpResponse:
    """To anyone but the owner it says the same everywhere, and never names the admin's path."""
    response = show(request, "not_found", "Not found") if site.has_permission(request) else signed_out(request)
    response.status_code = 404
    return response
