"""Unfold's settings: the admin's colours, static files and sidebar."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest
from django.templatetags.static import static
from django.urls import reverse_lazy

_TEAL = {
    "50": "#f0fdfa",
    "100": "#ccfbf1",
    "200": "#99f6e4",
    "300": "#5eead4",
    "400": "#2dd4bf",
    "500": "#14b8a6",
    "600": "#0f766e",
    "700": "#115e59",
    "800": "#134e4a",
    "900": "#0f3d3a",
    "950": "#042f2e",
}
# Later files override earlier ones.
_STYLESHEETS = ("admin.css", "controls.css", "lists.css", "content.css", "graph.css", "diff.css", "review.css")


def _static_url(name: str) -> Callable[[HttpRequest], str]:
    """Returns a callback for Unfold, because `static` can't be called while the settings are loading."""
    return lambda request: static(f"repomcp/{name}")


def _link(title: str, icon: str, url_name: str) -> dict[str, Any]:
    return {"title": title, "icon": icon, "link": reverse_lazy(f"admin:{url_name}")}


_SIDEBAR = {
    "": [
        _link("Home", "home", "index"),
        _link("Approvals", "how_to_reg", "agent_sessions_approval_changelist"),
        _link("Drafts", "difference", "agent_sessions_draft_changelist"),
    ],
    "Code": [
        _link("Repositories", "folder_code", "repos_repository_changelist"),
        _link("Discovery", "travel_explore", "discovery"),
        _link("Tasks", "task_alt", "agent_sessions_task_changelist"),
        _link("Jobs", "terminal", "agent_sessions_job_changelist"),
        _link("Runs", "send", "agent_sessions_run_changelist"),
        _link("Reports", "description", "agent_sessions_report_changelist"),
    ],
    "Authority": [
        _link("Graph", "account_tree", "graph"),
        _link("Sessions", "smart_toy", "agent_sessions_session_changelist"),
        _link("Roles", "badge", "policies_role_changelist"),
        _link("Workspaces", "select_window", "agent_sessions_workspace_changelist"),
        _link("Grants", "key", "agent_sessions_grant_changelist"),
    ],
    "Record": [
        _link("Audit", "receipt_long", "audit"),
        _link("What left", "outbound", "files_that_left"),
    ],
}

UNFOLD: dict[str, Any] = {
    "SITE_TITLE": "repomcp",
    "SITE_HEADER": "repomcp",
    "SITE_SYMBOL": "shield_lock",
    "SITE_URL": None,
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": _static_url("icon.svg")}],
    "SHOW_HISTORY": False,
    "STYLES": [_static_url(name) for name in _STYLESHEETS],
    "SCRIPTS": [_static_url("clicks.js"), _static_url("admin.js")],
    "COLORS": {"primary": _TEAL},
    "SIDEBAR": {"navigation": [{"title": title, "items": links} for title, links in _SIDEBAR.items()]},
}
