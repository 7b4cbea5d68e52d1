"""A ready draft for screenshots, and a review of a draft."""

from sessions.drafts.comments import add_comment
from sessions.drafts.lifecycle import content_of
from sessions.models import Draft
from tests.support.agents import Agent
from tests.support.checkouts import Repo, registered
from tests.support.drafts import allowed_agent, finish

PRICES = '''"""Prices of carts, in cents."""

from dataclasses import dataclass

FREE_SHIPPING_FROM = 5000
SHIPPING = 490


@dataclass(frozen=True)
class Item:
    name: str
    price: int
    quantity: int = 1


def subtotal(items):
    """The price of a cart before shipping."""
    return sum(item.price for item in items)


def shipping(items):
    return 0 if subtotal(items) > FREE_SHIPPING_FROM else SHIPPING


def total(items):
    return subtotal(items) + shipping(items)


def format_price(cents):
    return f"${cents / 100:.2f}"
'''
TEST = """from shop.prices import Item, subtotal


def test_quantity_counts():
    assert subtotal([Item("pen", 150, quantity=3)]) == 450
"""
CHECKS = [
    {"id": "compile", "command": "python3 -m compileall -q shop"},
    {"id": "test", "command": "python3 -c 'from tests.test_prices import *; test_quantity_counts()'"},
]
SUMMARY = """The subtotal ignored **quantity**, so three pens cost as much as one.

- `subtotal` now multiplies by it, and has a test.
- Shipping is free from exactly $50, as the shop's page says.
"""


def create_draft_scene(server, folder, name="store"):
    """Returns the draft, which has a check that passed and a comment that is not sent."""
    files = {"shop/prices.py": PRICES, "README.md": "# Store\n", ".gitignore": "__pycache__/\n"}
    repo = registered(Repo.create(folder / name, files), {"checks": CHECKS})
    agent = allowed_agent(repo, "--exec", agent=server.agent("developer", name="Codex"))
    space = agent.open(name, mode="draft", task="fix-quantities")
    space.edit("shop/prices.py", "item.price for", "item.price * item.quantity for")
    space.edit("shop/prices.py", "> FREE", ">= FREE")
    space.write_file(path="tests/test_prices.py", content=TEST)
    assert space.verify_project().ok
    finish(space, summary_markdown=SUMMARY, commit_message="Count quantities in the subtotal")
    draft = Draft.objects.get(repository__name=name)
    text = "Please add a test for a cart of exactly $50."
    add_comment(draft=draft, text=text, path="shop/prices.py", line=22, tree=content_of(draft).tree)
    return draft


def review_draft(name, task, *findings):
    review = Agent(name="Claude Code").open(name, mode="review", task=task)
    assert review.finish(outcome="no-ship", summary_markdown="One thing to fix.", findings=list(findings)).ok
