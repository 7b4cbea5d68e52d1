"""Unfold's list of a model, with a page of our own for each row and no stock form."""

from typing import Any

from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_GET
from unfold.admin import ModelAdmin


class ReadOnlyAdmin(ModelAdmin):  # type: ignore[misc]
    route = ""
    # What the list says while it is empty.
    hint = ""
    change_list_template = "owner/list.html"
    list_per_page = 50
    actions = None

    def get_urls(self) -> list[URLPattern]:
        stem, guarded = f"{self.opts.app_label}_{self.opts.model_name}", self.admin_site.admin_view
        return [
            path(f"{self.route}/", guarded(require_GET(self.changelist_view)), name=f"{stem}_changelist"),
            path(f"{self.route}/<str:object_id>/", guarded(require_GET(self._open)), name=f"{stem}_change"),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        title = str(self.opts.verbose_name_plural).capitalize()
        return super().changelist_view(request, {"title": title, **self.list_context(request)})

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        return lookup.removesuffix("__exact") in self.list_filter

    def list_context(self, request: HttpRequest) -> dict[str, Any]:
        return {}

    def detail(self, request: HttpRequest, row: Any) -> HttpResponse:
        raise Http404

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def _open(self, request: HttpRequest, object_id: str) -> HttpResponse:
        try:
            row = self.get_object(request, object_id)
        except (ValidationError, ValueError):
            row = None
        if row is None:
            raise Http404
        return self.detail(request, row)
