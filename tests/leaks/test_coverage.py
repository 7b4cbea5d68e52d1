"""The leak tests reach every tool of the catalog with each of its arguments, so a new one can't go untested."""

from collections import defaultdict

from mcpapi.catalog import TOOLS
from tests.leaks.probing import call_in_every_role
from tests.support.drafts import open_draft

# It needs a forge. tests/forge shows that it withholds hidden files and masks logs.
ANSWERS_ELSEWHERE = {"forge_report"}
TARGETS = ["masked.py", "a.py"]


def test_every_tool_answers_and_every_argument_reaches_its_handler(seeded, no_worker, language_servers):
    workspace = open_draft(seeded, "fix", "--exec")
    answered = set(ANSWERS_ELSEWHERE)
    tried = defaultdict(set)
    for name, arguments, reply in call_in_every_role(seeded, workspace.agent, workspace.token, TARGETS):
        if not reply.refused:
            answered.add(name)
        if reply.code not in ("INVALID_ARGUMENT", "FORBIDDEN"):
            tried[name].update(arguments)
    untried = {
        f"{name} {each}" for name, tool in TOOLS.items() for each in tool.schema["properties"].keys() - tried[name]
    }
    assert (TOOLS.keys() - answered) | untried == set(), "Add values for these to tests/leaks/probing.py."
