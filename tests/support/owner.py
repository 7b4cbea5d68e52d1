"""The owner at the admin, through Django's test client."""

from collections import defaultdict
from html.parser import HTMLParser

from django.contrib.messages import get_messages
from django.urls import reverse

from policies.audit import CLI
from repomcp_site.install.sign_in import new_sign_in_link


class Owner:
    """A signed-in test client, whose paths are relative to the admin's home page."""

    def __init__(self, client):
        self.client = client
        self.home = reverse("admin:index")
        client.get(new_sign_in_link(admin_port=1, actor=CLI))

    def get(self, path):
        response = self.client.get(self.home + path)
        assert response.status_code == 200
        return response

    def post(self, path, /, **data):
        return self.client.post(self.home + path, data)

    def do(self, action, query="", **data):
        """Posts to an action, and returns the message that it left."""
        response = self.post(f"do/{action}/?{query}", **data)
        assert response.status_code == 302
        [message] = get_messages(response.wsgi_request)
        # Showing a page removes the message.
        self.get("roles/")
        return str(message)

    def buttons(self, path):
        return _Buttons(self.get(path).text).found

    def button(self, path, label):
        """Opens a page, and returns its first button with this label. Nothing is sent until `click`."""
        return next(button for button in self.buttons(path) if button.label.strip() == label)

    def click(self, button, **typed):
        """Sends the button's form as it was rendered, plus `typed`. Returns the page that the browser ends on."""
        response = self.client.post(button.url, {**button.fields, **typed}, follow=True)
        assert response.status_code == 200
        response.said = [(message.level_tag, str(message)) for message in response.context["messages"]]
        if problem := response.context.get("problem"):
            response.said.append(("error", problem))
        return response


class Button:
    def __init__(self, url, fields):
        self.url = url
        self.fields = fields
        self.label = ""


class _Buttons(HTMLParser):
    """Finds a page's buttons, each with its form's hidden and ticked inputs."""

    def __init__(self, html):
        super().__init__()
        self.found = []
        # The fields of each form that has an id. A button can name such a form before the form appears.
        self._fields = defaultdict(dict)
        self._form = ("", {})
        self._button = None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        if tag == "form":
            self._form = (attributes.get("action"), self._fields[attributes["id"]] if "id" in attributes else {})
        elif tag == "input" and (attributes.get("type") == "hidden" or "checked" in attributes):
            self._form[1].setdefault(attributes.get("name"), []).append(attributes.get("value") or "")
        elif tag == "button":
            url, fields = (None, self._fields[attributes["form"]]) if "form" in attributes else self._form
            self._button = Button(attributes.get("formaction", url), fields)
            self.found.append(self._button)

    def handle_data(self, data):
        if self._button:
            self._button.label += data

    def handle_endtag(self, tag):
        if tag == "button":
            self._button = None
