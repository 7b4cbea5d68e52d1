"""No URL reveals the admin. A new page is covered without being listed."""

import itertools
import re
from functools import partial

from django.conf import settings
from django.test import Client
from django.urls import get_resolver

from repomcp_site.admin.site import site
from repomcp_site.web import agent_urls
from repos.models import Repository
from sessions.models import Report
from tests.support.scene import create_scene
from tests.support.servers import cli


def admin_paths():
    """Returns the path of each admin page and action, with the id of an existing row where there is one."""
    admin, _handover = get_resolver().url_patterns
    models_by_page = {f"{model._meta.app_label}_{model._meta.model_name}_change": model for model in site._registry}
    paths = []
    for page in admin.url_patterns:
        row = models_by_page.get(page.name, Repository).objects.first()
        paths.append(re.sub(r"<\w+:\w+>", str(row.pk if row else 1), str(page.pattern)))
    paths += [f"do/{name}/" for name in site.action_views]
    return [f"/{settings.ADMIN_PATH}/{path}" for path in paths]


def paths_open_without_sign_in(send, repository_name):
    """Returns the admin paths that don't reject the request, or whose response contains the repository's name."""
    # Anyone can make up a CSRF token, so each request has one.
    headers = {"cookie": f"{settings.CSRF_COOKIE_NAME}={'a' * 32}", "x-csrftoken": "a" * 32}
    open_paths = set()
    for path, method in itertools.product(admin_paths(), ("GET", "POST")):
        response = send(method, path, headers=headers)
        rejected = response.status_code in (403, 404, 405) or "/signed-out/" in response.headers.get("location", "")
        harmless = rejected or "/sign-out/" in path
        if not harmless or repository_name in getattr(response, "text", ""):
            open_paths.add(path)
    return open_paths


def send_to(server, origin, method, path, headers=None):
    return server.http.request(method, origin + path, headers=headers)


def headers_and_page(server, method, url):
    # Django answers a malformed cookie with a new one, which names the path that it is for.
    names = (settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME, "messages")
    headers = {"cookie": "; ".join(f"{name}=malformed" for name in names)}
    response = server.http.request(method, url, headers=headers)
    return f"{response.headers.raw} {response.text}"


def test_no_url_on_any_listener_shows_the_admin_without_sign_in(served, tmp_path):
    create_scene(served, tmp_path)
    for origin in (served.origin, served.admin_origin, cli("status")["tunnel_listener"]):
        send = partial(send_to, served, origin)
        assert paths_open_without_sign_in(send, "shop") == set()
        # The literal start of each route's regular expression.
        routes = [re.sub(r"\(.*|[\\^$]", "", str(route.pattern)) for route in agent_urls.urlpatterns]
        for method, path in itertools.product(("GET", "POST"), [*routes, "", "static/x", "open/drafts/x/"]):
            output = headers_and_page(served, method, f"{origin}/{path}")
            assert "shop" not in output
            assert settings.ADMIN_PATH not in output
    for path in ("/open/drafts/0123456789ab/", f"/open/reports/{Report.objects.first().pk}/"):
        linked_from_card = headers_and_page(served, "GET", served.admin_origin + path)
        assert "in the admin" in linked_from_card
        assert "shop" not in linked_from_card
        assert settings.ADMIN_PATH not in linked_from_card


def test_the_url_test_fails_with_the_sign_in_switched_off(project, no_worker, monkeypatch):
    repo = project()
    client = Client(enforce_csrf_checks=True, raise_request_exception=False)
    monkeypatch.setattr(site, "has_permission", lambda request: True)
    open_paths = paths_open_without_sign_in(client.generic, repo.name)
    expected = ["", f"repositories/{repo.record.pk}/", "audit/", *(f"do/{name}/" for name in site.action_views)]
    assert {f"/{settings.ADMIN_PATH}/{path}" for path in expected} <= open_paths
