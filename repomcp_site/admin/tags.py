"""Small pieces of pages, for templates and list columns alike. Each escapes what it is given."""

from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from django import template
from django.db.models import Model
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt

from policies.base.text import counted, many_lines, one_line
from sessions.models import Job

register = template.Library()

_TONES = {
    "good": "ok active open ready approved on ship completed success running coding enabled healthy writable"
    " passed done",
    "bad": "denied revoked off no-ship failed lost timed_out terminal_failure failure_with_running conflict down",
    "warn": "pending queued building review cli changes_requested starting waiting",
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words.split()}
_LINE_KINDS = {"+": "added", "-": "removed", "@": "hunk"}

# No raw HTML, and no images: fetching one would tell its host that the owner is reading.
_markdown = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")


@register.simple_tag
def act(name: str, label: str, *, tone: str = "", confirm: str = "", **values: Any) -> SafeString:
    """A button that posts the page's one action form, so it can stand anywhere."""
    target = f"{reverse('admin:do', args=[name])}?{urlencode(values)}"
    button = '<button class="btn small {}" form="act" formaction="{}" data-confirm="{}">{}</button>'
    return format_html(button, tone, target, confirm, label)


@register.filter
def pill(word: Any, label: str = "") -> SafeString:
    tone = _TONE_OF.get(str(word), "bad" if str(word).isupper() else "")
    return format_html('<span class="pill {}">{}</span>', tone, label or word)


@register.filter
def job_state(job: Job) -> SafeString:
    if job.state == Job.State.EXITED:
        return pill("failed" if job.exit_code else "ok", f"exited with {job.exit_code}")
    return pill(job.state, job.state.replace("_", " "))


@register.filter
def ci_state(ci: dict[str, Any]) -> SafeString:
    words = {"success": "passed", "terminal_failure": "failed", "failure_with_running": "failing"}
    return pill("pending" if ci["state"] == "running" else ci["state"], f"CI {words.get(ci['state'], ci['state'])}")


@register.filter
def address(row: Model) -> str:
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])


@register.filter
def linked(row: Model | None) -> SafeString | str:
    return format_html('<a class="link" href="{}">{}</a>', address(row), one_line(str(row))) if row else "-"


@register.filter
def when(time: datetime | None) -> SafeString | str:
    """The page's script rewrites it as "3 min ago" or "in 4:59"."""
    if time is None:
        return "-"
    local = f"{timezone.localtime(time):%Y-%m-%d %H:%M:%S}"
    return format_html('<time datetime="{}" title="{}">{}</time>', time.isoformat(timespec="seconds"), local, local)


@register.filter
def count_of(number: int, noun: str) -> str:
    """The noun may be followed by a comma and its plural."""
    return counted(number, *noun.split(","))


@register.filter
def inert(text: str) -> str:
    """Controls and direction overrides become visible escapes."""
    return many_lines(text)


@register.filter
def markdown(text: str) -> SafeString:
    return SafeString(_markdown.render(many_lines(text)))


@register.filter
def line_kind(line: str) -> str:
    return _LINE_KINDS.get(line[:1], "")


@register.filter
def one_a_line(texts: list[str]) -> str:
    return "\n".join(map(one_line, texts))
