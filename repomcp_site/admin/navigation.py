"""Unfold's settings: the look, and the sidebar."""

from typing import Any

from django.templatetags.static import static
from django.urls import reverse_lazy

_TEAL = ("f0fdfa", "ccfbf1", "99f6e4", "5eead4", "2dd4bf", "14b8a6", "0f766e", "115e59", "134e4a", "0f3d3a", "042f2e")
_WEIGHTS = (50, 100, 200, 300, 400, 500, 600, 700, 800, 900, 950)

_SIDEBAR = {
    "": [("Home", "home", "index"), ("Approvals", "how_to_reg", "agent_sessions_approval_changelist")],
    "Code": [
        ("Repositories", "folder_code", "repos_repository_changelist"),
        ("Discovery", "travel_explore", "discovery"),
        ("Tasks", "task_alt", "agent_sessions_task_changelist"),
        ("Jobs", "terminal", "agent_sessions_job_changelist"),
        ("Runs", "send", "agent_sessions_run_changelist"),
        ("Reports", "description", "agent_sessions_report_changelist"),
    ],
    "Authority": [
        ("Graph", "account_tree", "graph"),
        ("Sessions", "smart_toy", "agent_sessions_session_changelist"),
        ("Roles", "badge", "policies_role_changelist"),
        ("Workspaces", "select_window", "agent_sessions_workspace_changelist"),
        ("Grants", "key", "agent_sessions_grant_changelist"),
    ],
    "Record": [("Audit", "receipt_long", "audit"), ("What left", "outbound", "files_that_left")],
}

UNFOLD: dict[str, Any] = {
    "SITE_TITLE": "repomcp",
    "SITE_HEADER": "repomcp",
    "SITE_SYMBOL": "shield_lock",
    "SITE_URL": None,
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": lambda request: static("repomcp/icon.svg")}],
    "SHOW_HISTORY": False,
    "STYLES": [lambda request: static("repomcp/admin.css")],
    "SCRIPTS": [lambda request: static("repomcp/admin.js")],
    "COLORS": {"primary": {str(weight): f"#{colour}" for weight, colour in zip(_WEIGHTS, _TEAL, strict=True)}},
    "SIDEBAR": {
        "navigation": [
            {
                "title": title,
                "items": [
                    {"title": name, "icon": icon, "link": reverse_lazy(f"admin:{url}")} for name, icon, url in items
                ],
            }
            for title, items in _SIDEBAR.items()
        ]
    },
}
