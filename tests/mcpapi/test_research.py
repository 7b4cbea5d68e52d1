from policies.audit import CLI
from policies.models import AuditEvent
from repos.checkout import registry
from tests.support.agents import Agent
from tests.support.checkouts import FORGE_TOKEN
from tests.support.servers import cli


def ids(agent, query):
    return [each["id"] for each in agent.call("search", query=query).json["results"]]


def test_search_spans_what_the_session_may_read(project):
    invoices = {"billing/invoice.py": "def round_invoice_total(): pass\n", "secret.txt": "invoice total rounding"}
    shop, blog = project(invoices), project({"total.py": "total = 1\n"})
    assert ids(Agent(), "invoice total rounding") == [f"{shop.name}:billing/invoice.py", f"{blog.name}:total.py"]
    assert {(row.repository, *row.paths) for row in AuditEvent.objects.filter(tool="search")} == {
        (shop.name, "billing/invoice.py"),
        (blog.name, "total.py"),
    }
    assert ids(held := Agent(only_repository=blog.record), "invoice total") == [f"{blog.name}:total.py"]
    assert held.call("fetch", id=f"{shop.name}:billing/invoice.py").code == "NOT_FOUND"
    registry.set_enabled(repository=blog.record, enabled=False, actor=CLI)
    assert ids(held, "total") == [] and Agent("metadata").call("search", query="total").code == "FORBIDDEN"


def test_a_checkout_that_is_gone_is_named_and_the_rest_stands(project):
    kept, moved = project(), project()
    moved.path.rename(moved.path.with_name("elsewhere"))
    answer = Agent().call("search", query="a.py").json
    assert answer["not_searched"] == [moved.name] and answer["results"][0]["id"] == f"{kept.name}:a.py"


def test_fetch_obeys_the_policy_and_cuts_nothing_silently(project):
    text = "".join(f"line {number} é\n" for number in range(6000)) + "é" * 40_000
    repo, agent = project({"long: name.txt": text, "a.py": f"key = '{FORGE_TOKEN}'\n", ".env": "x"}), Agent()
    assert agent.call("fetch", id=f"{repo.name}:a.py").json["text"] == "key = '[secret masked]'\n"
    [found] = agent.call("search", query="long name").json["results"]
    assert agent.call("fetch", id=found["url"]).json["id"] == found["id"]
    codes = [agent.call("fetch", id=given).code for given in (f"{repo.name}:.env", "nowhere:a.py", "a.py")]
    assert codes == ["NOT_FOUND", "NOT_FOUND", "INVALID_ARGUMENT"]
    pages, following = [], f"{repo.name}:long: name.txt"
    while following:
        page, _, following = agent.call("fetch", id=following).json["text"].partition("-- more: fetch id=")
        pages.append(page)
    assert "".join(pages).replace("\n", "") == text.replace("\n", "") and pages[0].endswith("é\n")
    assert max(len(page.encode()) for page in pages) <= 32 * 1024 + 1
    assert [(each["mode"], each["state"]) for each in cli("workspace", "list")] == [("inspect", "open")]
