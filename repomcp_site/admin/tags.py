"""Template tags and filters, which list columns also call. Those that return HTML escape their arguments."""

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

from policies.base.text import counted, escape_multiline, one_line
from sessions.models import Job

register = template.Library()

# A pill's CSS class, and the states that get it.
_STATES_BY_CLASS = {
    "good": (
        "ok active open ready approved on ship completed success running coding enabled healthy writable passed done"
    ),
    "bad": "denied revoked off no-ship failed lost timed_out terminal_failure failure_with_running conflict down",
    "warn": "pending queued building review cli changes_requested starting waiting",
}
_CLASS_BY_STATE = {state: css_class for css_class, states in _STATES_BY_CLASS.items() for state in states.split()}
_CI_LABELS = {"success": "passed", "terminal_failure": "failed", "failure_with_running": "failing"}
_DIFF_LINE_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}

# No raw HTML, and no images: fetching one would tell its host that the owner is reading.
_markdown = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")


@register.simple_tag
def action_button(name: str, label: str, *, style: str = "", confirm: str = "", **values: Any) -> SafeString:
    """Renders a button that posts to an action, with `values` in the query string.

    It submits the hidden form in the page's header, so it can be placed anywhere, even inside another form.
    """
    url = f"{reverse('admin:do', args=[name])}?{urlencode(values)}"
    button = '<button class="btn small {}" form="action-form" formaction="{}" data-confirm="{}">{}</button>'
    return format_html(button, style, url, confirm, label)


@register.filter
def pill(state: Any, label: str = "") -> SafeString:
    """Renders a badge that is coloured by the state. Its text is `label`, or else the state itself."""
    is_refusal_code = str(state).isupper()
    css_class = "bad" if is_refusal_code else _CLASS_BY_STATE.get(str(state), "")
    return format_html('<span class="pill {}">{}</span>', css_class, label or state)


@register.filter
def job_pill(job: Job) -> SafeString:
    """Renders a job's state, with its exit code if it has exited."""
    if job.state == Job.State.EXITED:
        return pill("failed" if job.exit_code else "ok", f"exited with {job.exit_code}")
    return pill(job.state, job.state.replace("_", " "))


@register.filter
def ci_pill(ci: dict[str, Any]) -> SafeString:
    """Renders the state of a forge's CI."""
    state = ci["state"]
    label = f"CI {_CI_LABELS.get(state, state)}"
    # A running job is shown as good, but running CI has not passed yet.
    return pill("pending" if state == "running" else state, label)


@register.filter
def admin_url(row: Model) -> str:
    """Returns the URL of a row's page."""
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])


@register.filter
def admin_link(row: Model | None) -> SafeString | str:
    """Renders a link to a row's page, or a dash for None."""
    if not row:
        return "-"
    return format_html('<a class="link" href="{}">{}</a>', admin_url(row), one_line(str(row)))


@register.filter
def timestamp(time: datetime | None) -> SafeString | str:
    """Renders a <time> element, or a dash for None. The page's script rewrites it as "3 min ago" or "in 4:59"."""
    if time is None:
        return "-"
    local = f"{timezone.localtime(time):%Y-%m-%d %H:%M:%S}"
    return format_html('<time datetime="{}" title="{}">{}</time>', time.isoformat(timespec="seconds"), local, local)


@register.filter
def count_of(number: int, noun: str) -> str:
    """Returns a count such as "3 files". An irregular plural follows the noun after a comma: "entry,entries"."""
    return counted(number, *noun.split(","))


@register.filter
def escape_controls(text: str) -> str:
    """Returns the text with control characters and direction overrides written as visible escapes."""
    return escape_multiline(text)


@register.filter
def markdown(text: str) -> SafeString:
    """Renders untrusted Markdown."""
    return SafeString(_markdown.render(escape_multiline(text)))


@register.filter
def diff_class(line: str) -> str:
    """Returns the CSS class for a line of a unified diff."""
    return _DIFF_LINE_CLASSES.get(line[:1], "")


@register.filter
def join_lines(texts: list[str]) -> str:
    """Returns the texts, one on each line. A line break inside a text is written as an escape."""
    return "\n".join(map(one_line, texts))
