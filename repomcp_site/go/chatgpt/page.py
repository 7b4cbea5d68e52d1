"""Operates ChatGPT's page. It reads only the URL and the positions of elements, never the text of a chat."""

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

TIMEOUT_S = 20
_POLL_INTERVAL_S = 0.1

# Returns the centre of the first visible, enabled element that matches, after scrolling it into view.
_LOCATE_SCRIPT = """(selector, label, containing) => {
  const textOf = element => {
    const text = element.value && element.tagName === "TEXTAREA" ? element.value : element.innerText;
    return text.trim().toLowerCase();
  };
  const isUsable = element => element.getClientRects().length && !element.disabled;
  const hasLabel = element => !label || textOf(element).split("\\n")[0].trim() === label.toLowerCase();
  const hasText = element => textOf(element).includes(containing.toLowerCase());
  const candidates = [...document.querySelectorAll(selector)];
  const match = candidates.find(element => isUsable(element) && hasLabel(element) && hasText(element));
  if (!match) return null;
  match.scrollIntoView({block: "nearest"});
  const box = match.getBoundingClientRect();
  return {x: box.x + box.width / 2, y: box.y + box.height / 2};
}"""


def site_url() -> str:
    return os.environ.get("REPOMCP_CHATGPT_URL") or "https://chatgpt.com/"


def load_selectors() -> dict[str, str]:
    """Returns the built-in selectors, with any overrides from the file that REPOMCP_CHATGPT_SELECTORS names."""
    selectors: dict[str, str] = tomllib.loads(Path(__file__).with_name("selectors.toml").read_text())
    overrides_path = os.environ.get("REPOMCP_CHATGPT_SELECTORS")
    if not overrides_path:
        return selectors
    try:
        overrides = tomllib.loads(Path(overrides_path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Failure("INVALID_ARGUMENT", f"REPOMCP_CHATGPT_SELECTORS can't be read ({error}).") from None
    for name, value in overrides.items():
        if name not in selectors or not isinstance(value, str):
            problem = f"{name} in REPOMCP_CHATGPT_SELECTORS is unknown, or its value is not a string."
            raise Failure("INVALID_ARGUMENT", f"{problem} The selectors are: {', '.join(selectors)}.")
    return selectors | overrides


class Page:
    """Finds, clicks and types into ChatGPT's page in one Chrome tab. An element is named by its key in selectors.toml.

    A step that the page does not complete in time raises a Failure whose code starts with UI_.
    """

    def __init__(self, chrome: Chrome, tab: str) -> None:
        self.selectors = load_selectors()
        self._chrome = chrome
        self._session = chrome.attach(tab)

    def wait_for_composer(self) -> None:
        """Waits for the box in which a prompt is typed."""
        self.wait_for(lambda: self._is_ready() and self.locate("composer"), "UI_COMPOSER", "has no composer")

    def attach_connector(self, name: str) -> None:
        """Picks a connector from the tools menu, or from its More submenu."""
        self.click("tools_menu", "UI_CONNECTOR")
        more = self.selectors["more_label"]
        self.wait_for(
            lambda: self.locate("menu_item", name) or self.locate("menu_item", more), "UI_CONNECTOR", f"has no {name}"
        )
        if not self.locate("menu_item", name):
            self.click("menu_item", "UI_CONNECTOR", more)
        self.click("menu_item", "UI_CONNECTOR", name)
        problem = f"does not show {name} as attached"
        self.wait_for(lambda: self.locate("attached_connector", name), "UI_CONNECTOR", problem)

    def pick_effort(self, label: str) -> None:
        self.click("effort_menu", "UI_EFFORT")
        self.click("menu_item", "UI_EFFORT", label)
        problem = f"does not show the effort {label}"
        self.wait_for(lambda: self.locate("effort_menu", containing=label), "UI_EFFORT", problem)

    def type_prompt(self, prompt: str, marker: str) -> None:
        """Types the prompt without sending it, then waits for `marker`, a part of it, and the send button to show."""
        self.click("composer", "UI_COMPOSER")
        self._chrome.call("Input.insertText", self._session, text=prompt)
        self.wait_for(lambda: self.locate("composer", containing=marker), "UI_COMPOSER", "did not take the prompt")
        self.wait_for(lambda: self.locate("send"), "UI_SEND", "has no send button")

    def chat_url(self, marker: str) -> str | None:
        """Returns the page's URL if it shows a chat in which a user's message contains the marker."""
        url = self.url()
        is_chat = self.selectors["chat_path"] in urlsplit(url).path
        return url if is_chat and self.locate("own_message", containing=marker) else None

    def archive(self) -> None:
        """Archives the chat that is showing."""
        chat_url = self.url()
        self.click("chat_menu", "UI_ARCHIVE")
        self.click("menu_item", "UI_ARCHIVE", self.selectors["archive_label"])
        self.wait_for(lambda: self.url() not in ("", chat_url), "UI_ARCHIVE", "did not archive the chat")

    def url(self) -> str:
        """Returns the page's URL, or an empty string during a navigation."""
        return str(self._evaluate("location.href") or "")

    def locate(self, element: str, label: str = "", containing: str = "") -> dict[str, float] | None:
        """Scrolls a visible, enabled element into view and returns the x and y of its centre, or None if there is none.

        The first line of its text must equal `label`, if given, and its text must include `containing`. Case is
        ignored.
        """
        arguments = json.dumps([self.selectors[element], label, containing])
        position: dict[str, float] | None = self._evaluate(f"({_LOCATE_SCRIPT})(...{arguments})")
        return position

    def click(self, element: str, failure_code: str, label: str = "") -> None:
        """Waits for an element, and clicks it with the mouse."""
        problem = f"has no {label or element}"
        position = self.wait_for(lambda: self._is_ready() and self.locate(element, label), failure_code, problem)
        self._mouse_event("mouseMoved", **position)
        self._mouse_event("mousePressed", **position, button="left", clickCount=1)
        self._mouse_event("mouseReleased", **position, button="left", clickCount=1)

    def wait_for(self, condition: Callable[[], Any], failure_code: str, problem: str) -> Any:
        """Polls until the condition gives a true value, and returns that value.

        On a timeout it raises a Failure with `failure_code` and the message "ChatGPT's page <problem>".
        """
        deadline = time.monotonic() + TIMEOUT_S
        while not (value := condition()):
            if time.monotonic() > deadline:
                remedy = "Check that name, or the selectors with go probe."
                raise Failure(failure_code, f"ChatGPT's page {problem}. {remedy}")
            time.sleep(_POLL_INTERVAL_S)
        return value

    def _is_ready(self) -> bool:
        """Returns False while the page loads. Raises a Failure if it needs a person, for a challenge or a sign-in."""
        url = self.url()
        if not url.startswith("http"):
            return False
        if self.locate("challenge"):
            raise Failure("UI_CHALLENGE", "ChatGPT shows a challenge. Answer it yourself in that Chrome.")
        if self.locate("login") or urlsplit(url).netloc != urlsplit(site_url()).netloc:
            raise Failure("UI_LOGIN", "ChatGPT asks for a sign-in. Sign in yourself in that Chrome.")
        return True

    def _mouse_event(self, event_type: str, **params: Any) -> None:
        self._chrome.call("Input.dispatchMouseEvent", self._session, type=event_type, **params)

    def _evaluate(self, expression: str) -> Any:
        """Returns the value of a JavaScript expression, or None if it throws or the page is navigating."""
        with suppress(ProtocolError):
            reply = self._chrome.call("Runtime.evaluate", self._session, expression=expression, returnByValue=True)
            return None if "exceptionDetails" in reply else reply["result"].get("value")
        return None
