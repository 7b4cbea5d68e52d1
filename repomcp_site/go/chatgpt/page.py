"""ChatGPT's page, as far as the selectors describe it. Only yes, no, a place and the address ever leave the page."""

import json
import os
import time
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from repomcp_site.go.chatgpt.devtools import Chrome, ProtocolError
from repomcp_site.go.driver import Failure

PATIENCE_S = 20

# The middle of the first visible, enabled match whose first line is the label, or whose text holds the part.
_FIND = """(selector, label, part) => {
  const text = each => (each.value && each.tagName === "TEXTAREA" ? each.value : each.innerText).trim();
  const found = [...document.querySelectorAll(selector)].find(each => each.getClientRects().length && !each.disabled
    && (!label || text(each).split("\\n")[0].trim().toLowerCase() === label.toLowerCase())
    && text(each).toLowerCase().includes(part.toLowerCase()));
  found?.scrollIntoView({block: "nearest"});
  const box = found?.getBoundingClientRect();
  return box && {x: box.x + box.width / 2, y: box.y + box.height / 2};
}"""


def site_url() -> str:
    return os.environ.get("REPOMCP_CHATGPT_URL") or "https://chatgpt.com/"


def load_selectors() -> dict[str, str]:
    selectors: dict[str, str] = tomllib.loads(Path(__file__).with_name("selectors.toml").read_text())
    if named := os.environ.get("REPOMCP_CHATGPT_SELECTORS"):
        try:
            own = tomllib.loads(Path(named).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise Failure("INVALID_ARGUMENT", f"REPOMCP_CHATGPT_SELECTORS can't be read ({error}).") from None
        if wrong := [name for name, value in own.items() if name not in selectors or not isinstance(value, str)]:
            raise Failure("INVALID_ARGUMENT", f"{wrong[0]} is no selector. They are: {', '.join(selectors)}.")
        selectors |= own
    return selectors


class Page:
    def __init__(self, chrome: Chrome, tab: str) -> None:
        self.selectors, self._chrome, self._session = load_selectors(), chrome, chrome.attach(tab)

    def await_composer(self) -> None:
        self.require(lambda: self._is_usable() and self.has("composer"), "UI_COMPOSER", "has no composer")

    def attach_connector(self, name: str) -> None:
        self.click("tools_menu", "UI_CONNECTOR")
        more = self.selectors["more_label"]
        self.require(
            lambda: self.has("menu_item", name) or self.has("menu_item", more), "UI_CONNECTOR", f"has no {name}"
        )
        if not self.has("menu_item", name):
            self.click("menu_item", "UI_CONNECTOR", more)
        self.click("menu_item", "UI_CONNECTOR", name)
        self.require(lambda: self.has("attached_connector", name), "UI_CONNECTOR", f"does not show {name} as attached")

    def pick_effort(self, label: str) -> None:
        self.click("effort_menu", "UI_EFFORT")
        self.click("menu_item", "UI_EFFORT", label)
        self.require(lambda: self.has("effort_menu", part=label), "UI_EFFORT", f"does not show the effort {label}")

    def type(self, text: str, mark: str) -> None:
        self.click("composer", "UI_COMPOSER")
        self._chrome.call("Input.insertText", self._session, text=text)
        self.require(lambda: self.has("composer", part=mark), "UI_COMPOSER", "did not take the prompt")
        self.require(lambda: self.has("send"), "UI_SEND", "has no send button")

    def chat_with(self, mark: str) -> str | None:
        """The address of the chat that is showing, if it began with our prompt."""
        ours = self.selectors["chat_path"] in urlsplit(address := self.address()).path
        return address if ours and self.has("own_message", part=mark) else None

    def archive(self) -> None:
        address = self.address()
        self.click("chat_menu", "UI_ARCHIVE")
        self.click("menu_item", "UI_ARCHIVE", self.selectors["archive_label"])
        self.require(lambda: self.address() not in ("", address), "UI_ARCHIVE", "did not archive the chat")

    def address(self) -> str:
        return str(self._evaluate("location.href") or "")

    def has(self, name: str, label: str = "", part: str = "") -> Any:
        return self._evaluate(f"({_FIND})(...{json.dumps([self.selectors[name], label, part])})")

    def click(self, name: str, code: str, label: str = "") -> None:
        place = self.require(lambda: self._is_usable() and self.has(name, label), code, f"has no {label or name}")
        for kind in ("mouseMoved", "mousePressed", "mouseReleased"):
            button = {} if kind == "mouseMoved" else {"button": "left", "clickCount": 1}
            self._chrome.call("Input.dispatchMouseEvent", self._session, type=kind, **place, **button)

    def require(self, look: Callable[[], Any], code: str, problem: str) -> Any:
        deadline = time.monotonic() + PATIENCE_S
        while not (found := look()):
            if time.monotonic() > deadline:
                raise Failure(code, f"ChatGPT's page {problem}. Check that name, or the selectors with go probe.")
            time.sleep(0.1)
        return found

    def _is_usable(self) -> bool:
        """False while it loads. Where a person is needed, it stops."""
        if not (address := self.address()).startswith("http"):
            return False
        if self.has("challenge"):
            raise Failure("UI_CHALLENGE", "ChatGPT shows a challenge. Answer it yourself in that Chrome.")
        if self.has("login") or urlsplit(address).netloc != urlsplit(site_url()).netloc:
            raise Failure("UI_LOGIN", "ChatGPT asks for a sign-in. Sign in yourself in that Chrome.")
        return True

    def _evaluate(self, expression: str) -> Any:
        # It fails while the page is between two documents.
        with suppress(ProtocolError):
            answer = self._chrome.call("Runtime.evaluate", self._session, expression=expression, returnByValue=True)
            return None if "exceptionDetails" in answer else answer["result"].get("value")
        return None
