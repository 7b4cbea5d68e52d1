"""Actions: the POST requests to `do/<name>/` through which the owner changes things."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from django import forms
from django.contrib import messages
from django.core.exceptions import ObjectDoesNotExist
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse

from policies import audit
from policies.base.text import one_line
from policies.refusal import Code, Refusal
from repomcp_site.admin.forms import submitted_data
from repomcp_site.admin.site import site


@dataclass(frozen=True)
class Success:
    """The message to show after an action, and where. The default is the page that the action was sent from."""

    message: str
    redirect_to: str = ""


FormT = TypeVar("FormT", bound=forms.Form)
Action = Callable[[HttpRequest, FormT], Success | HttpResponse]


class ReturnUrlForm(forms.Form):
    """The page that an action was sent from. It must be in the admin, so that no action redirects elsewhere."""

    next = forms.CharField(strip=False)

    def clean_next(self) -> str:
        url: str = self.cleaned_data["next"]
        if not (url.startswith(reverse("admin:index")) and url.isprintable()):
            raise forms.ValidationError("This is not a page of the admin.")
        return url


def action(form_class: type[FormT]) -> Callable[[Action[FormT]], Action[FormT]]:
    """Registers a function as an action: `role_save` is served at `do/role-save/`.

    The function gets the request and a valid form. It returns a `Success` or a page of its own, or raises `Refusal`.
    """

    def register(function: Action[FormT]) -> Action[FormT]:
        name = function.__name__.replace("_", "-")
        site.action_views[name] = partial(_dispatch, name, form_class, function)
        return function

    return register


def _dispatch(name: str, form_class: type[FormT], function: Action[FormT], request: HttpRequest) -> HttpResponse:
    try:
        form = _valid_form(form_class, request)
        result = function(request, form)
    except ObjectDoesNotExist:
        return _refuse(request, name, Refusal(Code.NOT_FOUND, "That no longer exists. The page is now up to date."))
    except Refusal as refusal:
        return _refuse(request, name, refusal)
    if isinstance(result, HttpResponse):
        return result
    messages.success(request, result.message)
    return HttpResponseRedirect(result.redirect_to or _return_url(request))


def _valid_form(form_class: type[FormT], request: HttpRequest) -> FormT:
    """Returns the bound form, or raises one `Refusal` that names every invalid field."""
    form = form_class(submitted_data(request))
    if form.is_valid():
        return form
    problems = []
    for name, errors in form.errors.items():
        # An error from a form's own `clean` belongs to no field.
        problem = f"{form[name].label}: {errors[0]}" if name in form.fields else str(errors[0])
        # Django's messages can quote the value, which may be of any length.
        problems.append(one_line(problem, 200))
    raise Refusal(Code.INVALID_ARGUMENT, f"Nothing was changed. {' '.join(problems)}")


def _refuse(request: HttpRequest, name: str, refusal: Refusal) -> HttpResponse:
    audit.record(actor=audit.ADMIN, tool=name.replace("-", " "), outcome=refusal.code)
    messages.error(request, refusal.message)
    return HttpResponseRedirect(_return_url(request))


def _return_url(request: HttpRequest) -> str:
    form = ReturnUrlForm(request.POST)
    return str(form.cleaned_data["next"]) if form.is_valid() else reverse("admin:index")
