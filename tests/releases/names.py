"""Promises about names: those that the manual or an entry point gives, and those in stored data or queued messages."""

import json
import pkgutil
import subprocess
import sys
from pathlib import Path

from django.apps import apps

from tests.support.servers import user_environment

_CLONE = Path(__file__).parents[2]
_PUBLIC_PYTHON_NAMES = (
    "policies.audit",
    "policies.refusal",
    "policies.refusal:Refusal",
    "policies.rules",
    "repos.checkout",
    "repos.checkout:Checkout",
    "repos.git.program",
    "repos.git.program:Git",
    "sessions.callers",
    "sessions.models.ids",
    "sessions.opening",
    "mcpapi.catalog",
    "mcpapi.dispatch",
    "mcpapi.tool",
    "mcpapi.tool:tool",
    "mcpapi.tools",
    "repomcp_site.cli.main",
    "repomcp_site.cli.main:main",
    "repomcp_site.cli.main:manage",
    "repomcp_site.go.conductor",
    "repomcp_site.processes.supervisor",
    "repomcp_site.settings",
    "repomcp_site.web.routing",
    "tests.reference",
    "tests.releases",
)
_PUBLIC_FILES = ("manage.py", "repomcp_site/go/chatgpt/selectors.toml")

# Starts the real worker, and exits with its task names before it connects to a broker.
_PRINT_WORKER_TASKS = """
import json, os
from celery.signals import worker_init
from repomcp_site.cli.main import main

@worker_init.connect
def print_tasks(sender, **_):
    print(json.dumps(list(sender.app.tasks)), flush=True)
    os._exit(0)

main()
"""


def name_promises():
    yield from _python_promises()
    yield from _database_promises()
    for name in json.loads(_run_python("-c", _PRINT_WORKER_TASKS, "worker").stdout):
        if not name.startswith("celery."):
            yield f"task {name}", "offered"


def _python_promises():
    for name in _PUBLIC_PYTHON_NAMES:
        if _can_import(name):
            yield f"python {name}", "offered"
    # Importing this module runs the command line, so it needs a process of its own.
    if _run_python("-m", "repomcp_site", "--help", check=False).returncode == 0:
        yield "python repomcp_site.__main__", "offered"
    for path in _PUBLIC_FILES:
        if (_CLONE / path).is_file():
            yield f"file {path}", "offered"


def _database_promises():
    for app in apps.get_app_configs():
        is_project_app = Path(app.path).parent == _CLONE
        if is_project_app:
            yield f"app {app.label}", "offered"
            for model in app.get_models(include_auto_created=True):
                yield f"table {model._meta.db_table}", "offered"


def _can_import(name):
    module, _, attribute = name.partition(":")
    try:
        pkgutil.resolve_name(f"{module}:{attribute}")
    except (ImportError, AttributeError):
        return False
    return True


def _run_python(*arguments, check=True):
    command = [sys.executable, "-P", *arguments]
    return subprocess.run(command, env=user_environment(), stdout=subprocess.PIPE, check=check, timeout=120)
