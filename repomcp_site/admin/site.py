"""The admin site, and the ways in which a page or an action joins it."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.contrib import messages
from django.contrib.auth import login, logout
from django.core.exceptions import ObjectDoesNotExist
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import render
from django.urls import URLPattern, path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST
from unfold.sites import UnfoldAdminSite

from policies import audit
from policies.refusal import Code, Refusal
from repomcp_site.install.runtime import command_name
from repomcp_site.install.sign_in import redeem_sign_in_link

View = TypeVar("View", bound=Callable[..., HttpResponseBase])
# Given the form's values, does one operation and says what happened, perhaps with where to go next.
Action = Callable[[HttpRequest], str | tuple[str, str] | HttpResponse]


class OwnerSite(UnfoldAdminSite):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("admin")
        self.pages: list[URLPattern] = []
        self.operations: dict[str, Action] = {}
        self.disable_action("delete_selected")

    def get_urls(self) -> list[Any]:
        """Only ours: none of the stock pages for passwords, history or adding."""
        lists = [pattern for model_admin in self._registry.values() for pattern in model_admin.urls]
        return [
            path("sign-in/<str:token>/", never_cache(require_GET(_sign_in)), name="sign_in"),
            path("signed-out/", signed_out, name="login"),
            path("sign-out/", self.admin_view(require_POST(_sign_out)), name="logout"),
            path("do/<slug:name>/", self.admin_view(require_POST(self._perform)), name="do"),
            path("jsi18n/", self.admin_view(self.i18n_javascript, cacheable=True), name="jsi18n"),
            *self.pages,
            *lists,
        ]

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        return []

    def _perform(self, request: HttpRequest, name: str) -> HttpResponse:
        if name not in self.operations:
            raise Http404
        back = request.POST.get("next", "")
        back = back if back.startswith(reverse("admin:index")) and back.isprintable() else reverse("admin:index")
        try:
            outcome = self._attempt(request, name)
        except Refusal as refusal:
            audit.record(actor=audit.ADMIN, tool=name.replace("-", " "), outcome=refusal.code)
            messages.error(request, refusal.message)
            return HttpResponseRedirect(back)
        if isinstance(outcome, HttpResponse):
            return outcome
        message, target = (outcome, back) if isinstance(outcome, str) else outcome
        messages.success(request, message)
        return HttpResponseRedirect(target)

    def _attempt(self, request: HttpRequest, name: str) -> str | tuple[str, str] | HttpResponse:
        try:
            return self.operations[name](request)
        except ObjectDoesNotExist:
            raise Refusal(Code.NOT_FOUND, "That is gone. The page now shows what there is.") from None


site = OwnerSite()


def page(route: str, name: str) -> Callable[[View], View]:
    def register(view: View) -> View:
        site.pages.append(path(route, site.admin_view(view), name=name))
        return view

    return register


def action(function: Action) -> Action:
    site.operations[function.__name__.replace("_", "-")] = function
    return function


def show(request: HttpRequest, template: str, title: str, **context: Any) -> HttpResponse:
    # A background refresh shows no messages, so it must not use up those that the next page is due.
    context |= {"messages": ()} if "X-Live" in request.headers else {}
    return render(request, f"owner/{template}.html", {**site.each_context(request), "title": title, **context})


def given(request: HttpRequest, name: str) -> str:
    """A form's field, or a value in the address of the button that sent it."""
    return request.POST.get(name, request.GET.get(name, "")).replace("\0", "").strip()


def given_number(request: HttpRequest, name: str, default: int = 0) -> int:
    text = given(request, name)
    return int(text) if text.isascii() and text.isdigit() and len(text) < 18 else default


def signed_out(request: HttpRequest) -> HttpResponse:
    return render(request, "owner/signed_out.html", {"command": command_name()}, status=403)


def _sign_in(request: HttpRequest, token: str) -> HttpResponse:
    if owner := redeem_sign_in_link(token):
        login(request, owner, "django.contrib.auth.backends.ModelBackend")
    return HttpResponseRedirect(reverse("admin:index")) if site.has_permission(request) else signed_out(request)


def _sign_out(request: HttpRequest) -> HttpResponse:
    audit.record(actor=audit.ADMIN, tool="admin sign-out")
    logout(request)
    return HttpResponseRedirect(reverse("admin:login"))
