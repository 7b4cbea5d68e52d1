"""The driver for ChatGPT."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from policies.base.text import quoted
from repomcp_site.go.chatgpt.devtools import Chrome, running_chrome
from repomcp_site.go.chatgpt.page import Page, site_url
from repomcp_site.go.driver import Driver, Failure
from repos.system.locking import wait_for_lock
from sessions.models import Run


class ChatGPT(Driver):
    """The driver that sends the prompt to ChatGPT in a new tab of the owner's Chrome, and archives the chat afterwards.

    `run.handle` holds `tab` (its target id), `chat` (the chat's URL) and `archived`, each once it is known.
    """

    def prepare(self, prompt: str, timeout_s: float) -> None:
        self._enforce_limits()
        with running_chrome() as chrome:
            page = self._open_page(chrome, site_url())
            page.wait_for_composer()
            page.attach_connector(self.run.arguments["connector"])
            if effort := self.run.arguments["effort"]:
                page.pick_effort(effort)
            page.type_prompt(prompt, self._marker)

    def send(self, prompt: str) -> None:
        with running_chrome() as chrome:
            page = Page(chrome, self.run.handle["tab"])
            page.click("send", "UI_SEND")
            chat_url = page.wait_for(lambda: page.chat_url(self._marker), "UI_UNCONFIRMED", "shows no new chat")
            self._update_handle(chat=chat_url)
        self.say("Sent. If ChatGPT asks you to confirm a tool call, do so in its tab.")

    def close(self) -> None:
        if not self.run.handle:
            return
        with running_chrome() as chrome:
            if self.run.sent_at and not self.run.handle.get("archived") and (page := self._find_chat(chrome)):
                page.archive()
                self._update_handle(archived=True)
            if tab := self.run.handle.get("tab"):
                chrome.close_tab(tab)
        self.run.update(handle={})

    def _find_chat(self, chrome: Chrome) -> Page | None:
        """Returns a page that shows this run's chat, reopened in a new tab if need be, or None if its URL is unknown.

        If the owner has navigated elsewhere in the run's tab, the run forgets that tab so that it is not closed.
        """
        tab = self.run.handle.get("tab", "")
        if chrome.has_tab(tab):
            page = Page(chrome, tab)
            if page.chat_url(self._marker):
                return page
            if not page.locate("composer", containing=self._marker):
                # The owner has navigated elsewhere in the tab, so it must not be closed.
                self._update_handle(tab="")
        chat_url = self.run.handle.get("chat")
        if not chat_url:
            return None
        page = self._open_page(chrome, chat_url)
        page.wait_for(lambda: page.chat_url(self._marker), "UI_ARCHIVE", "does not show the run's chat")
        return page

    def _enforce_limits(self) -> None:
        """Takes the lock that allows one ChatGPT run at a time, and keeps it until this process ends.

        Raises a Failure if another ChatGPT run is in progress, or if the hourly limit on prompts is reached.
        """
        # The lock is held until this process ends, so that two runs can't both pass these checks.
        self._lock = (self.run.folder.parent / "chatgpt.lock").open("a")
        others = Run.objects.filter(driver=self.run.driver).exclude(pk=self.run.pk)
        if other := others.unresolved().first():
            raise Failure("BUSY", f"The ChatGPT run {quoted(other.request_id)} is unresolved. Resume or cancel it.")
        if not wait_for_lock(self._lock.fileno()):
            raise Failure("BUSY", "Another ChatGPT run is being prepared. Wait for it.")
        limit = settings.CHATGPT_SENDS_AN_HOUR
        if others.filter(sent_at__gt=timezone.now() - timedelta(hours=1)).count() >= limit:
            raise Failure("RATE_LIMITED", f"{limit} prompts went to ChatGPT in the last hour. Wait.")

    def _open_page(self, chrome: Chrome, url: str) -> Page:
        tab = chrome.open_tab(url)
        self._update_handle(tab=tab)
        return Page(chrome, tab)

    def _update_handle(self, **values: object) -> None:
        self.run.update(handle={**self.run.handle, **values})

    @property
    def _marker(self) -> str:
        """The random id in this run's prompt, by which its chat is recognized."""
        return str(self.run.opening["request_id"])


def probe() -> dict[str, bool]:
    """Opens ChatGPT in a temporary tab, and returns whether its prompt box, tools menu and effort menu are found.

    It clicks and types nothing.
    """
    with running_chrome() as chrome:
        tab = chrome.open_tab(site_url())
        try:
            page = Page(chrome, tab)
            page.wait_for_composer()
            return {element: bool(page.locate(element)) for element in ("composer", "tools_menu", "effort_menu")}
        finally:
            chrome.close_tab(tab)
