"""The search and fetch tools."""

from policies.audit import CLI
from policies.models import AuditEvent
from repos.checkout import registry
from tests.support.agents import Agent
from tests.support.checkouts import FORGE_TOKEN
from tests.support.servers import cli


def search_ids(agent, query):
    return [result["id"] for result in agent.call("search", query=query).json["results"]]


def test_search_spans_what_the_session_may_read(project):
    invoices = {"billing/invoice.py": "def round_invoice_total(): pass\n", "secret.txt": "invoice total rounding"}
    shop = project(invoices)
    blog = project({"total.py": "total = 1\n"})
    assert search_ids(Agent(), "invoice total rounding") == [f"{shop.name}:billing/invoice.py", f"{blog.name}:total.py"]
    assert {(row.repository, *row.named_paths) for row in AuditEvent.objects.filter(tool="search")} == {
        (shop.name, "billing/invoice.py"),
        (blog.name, "total.py"),
    }
    restricted = Agent(only_repository=blog.record)
    assert search_ids(restricted, "invoice total") == [f"{blog.name}:total.py"]
    assert restricted.call("fetch", id=f"{shop.name}:billing/invoice.py").code == "NOT_FOUND"
    registry.set_enabled(repository=blog.record, enabled=False, actor=CLI)
    assert search_ids(restricted, "total") == []
    assert Agent("metadata").call("search", query="total").code == "FORBIDDEN"


def test_a_missing_checkout_is_reported_and_the_others_are_searched(project):
    kept = project()
    moved = project()
    moved.path.rename(moved.path.with_name("elsewhere"))
    answer = Agent().call("search", query="a.py").json
    assert answer["not_searched"] == [moved.name]
    assert answer["results"][0]["id"] == f"{kept.name}:a.py"


def test_fetch_obeys_the_policy_and_cuts_nothing_silently(project):
    text = "".join(f"line {number} é\n" for number in range(6000)) + "é" * 40_000
    repo = project({"long: name.txt": text, "a.py": f"key = '{FORGE_TOKEN}'\n", ".env": "x"})
    agent = Agent()
    assert agent.call("fetch", id=f"{repo.name}:a.py").json["text"] == "key = '[secret masked]'\n"
    [result] = agent.call("search", query="long name").json["results"]
    assert agent.call("fetch", id=result["url"]).json["id"] == result["id"]
    codes = [agent.call("fetch", id=file_id).code for file_id in (f"{repo.name}:.env", "nowhere:a.py", "a.py")]
    assert codes == ["NOT_FOUND", "NOT_FOUND", "INVALID_ARGUMENT"]
    pages = []
    next_id = f"{repo.name}:long: name.txt"
    while next_id:
        page, _, next_id = agent.call("fetch", id=next_id).json["text"].partition("-- more: fetch id=")
        pages.append(page)
    assert "".join(pages).replace("\n", "") == text.replace("\n", "")
    assert pages[0].endswith("é\n")
    assert max(len(page.encode()) for page in pages) <= 32 * 1024 + 1
    assert [(workspace["mode"], workspace["state"]) for workspace in cli("workspace", "list")] == [("inspect", "open")]
