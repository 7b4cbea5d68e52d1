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
    def prepare(self, prompt: str, timeout_s: float) -> None:
        self._take_turn()
        with running_chrome() as chrome:
            page = self._new_page(chrome, site_url())
            page.await_composer()
            page.attach_connector(self.run.arguments["connector"])
            if effort := self.run.arguments["effort"]:
                page.pick_effort(effort)
            page.type(prompt, self._mark)

    def send(self, prompt: str) -> None:
        with running_chrome() as chrome:
            page = Page(chrome, self.run.handle["tab"])
            page.click("send", "UI_SEND")
            self._note(chat=page.require(lambda: page.chat_with(self._mark), "UI_UNCONFIRMED", "shows no new chat"))
        self.say("Sent. If ChatGPT asks you to confirm a tool call, do so in its tab.")

    def close(self) -> None:
        if not self.run.handle:
            return
        with running_chrome() as chrome:
            if self.run.sent_at and not self.run.handle.get("archived"):
                self._archive(chrome)
            if tab := self.run.handle.get("tab"):
                chrome.close_tab(tab)
        self.run.update(handle={})

    def _archive(self, chrome: Chrome) -> None:
        """Only ever a chat that holds this run's own prompt."""
        tab, chat = self.run.handle.get("tab", ""), self.run.handle.get("chat")
        page = Page(chrome, tab) if chrome.has_tab(tab) else None
        if not (page and page.chat_with(self._mark)):
            if page and not page.has("composer", part=self._mark):
                # The owner has taken the tab elsewhere, so it is theirs now.
                self._note(tab="")
            if not chat:
                return
            page = fresh = self._new_page(chrome, chat)
            page.require(lambda: fresh.chat_with(self._mark), "UI_ARCHIVE", "does not show the run's chat")
        page.archive()
        self._note(archived=True)

    def _take_turn(self) -> None:
        # Held until this process ends, so that two runs can't both find the way clear.
        self._turn = (self.run.folder.parent / "chatgpt.lock").open("a")
        others = Run.objects.filter(driver=self.run.driver).exclude(pk=self.run.pk)
        if other := others.unresolved().first():
            raise Failure("BUSY", f"The ChatGPT run {quoted(other.request_id)} is unresolved. Resume or cancel it.")
        if not wait_for_lock(self._turn.fileno()):
            raise Failure("BUSY", "Another ChatGPT run is being prepared. Wait for it.")
        if others.filter(sent_at__gt=timezone.now() - timedelta(hours=1)).count() >= settings.CHATGPT_SENDS_AN_HOUR:
            raise Failure(
                "RATE_LIMITED", f"{settings.CHATGPT_SENDS_AN_HOUR} prompts went to ChatGPT in the last hour. Wait."
            )

    def _new_page(self, chrome: Chrome, url: str) -> Page:
        self._note(tab=chrome.open_tab(url))
        return Page(chrome, self.run.handle["tab"])

    def _note(self, **facts: object) -> None:
        self.run.update(handle={**self.run.handle, **facts})

    @property
    def _mark(self) -> str:
        return str(self.run.opening["request_id"])


def probe() -> dict[str, bool]:
    """Which parts of a new chat's page are found, in a tab of our own. It clicks and types nothing."""
    with running_chrome() as chrome:
        tab = chrome.open_tab(site_url())
        try:
            (page := Page(chrome, tab)).await_composer()
            return {name: bool(page.has(name)) for name in ("composer", "tools_menu", "effort_menu")}
        finally:
            chrome.close_tab(tab)
