import re

from policies.rules.loading import parse_policy
from tests.reference import DOCS, current_pages

CLONE = DOCS.parent
PAGES = [*CLONE.glob("*.md"), *DOCS.glob("*.md")]


def test_the_generated_pages_are_current():
    assert [path.name for path, text in current_pages().items() if path.read_text() != text] == [], (
        "Run python -m tests.reference"
    )


def test_every_setting_is_documented():
    sources = [
        path
        for package in ("policies", "repos", "sessions", "mcpapi", "repomcp_site")
        for path in (CLONE / package).rglob("*.py")
    ]
    read = {
        name for path in sources for name in re.findall(r'(?:get|whole_number)\(\s*"(REPOMCP_\w+)"', path.read_text())
    }
    assert read == set(re.findall(r"^\| `(REPOMCP_\w+)`", (DOCS / "commands.md").read_text(), re.MULTILINE))


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)(?:#([^)]+))?\)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                    page.name,
                    anchor,
                )


def test_the_example_policy_loads():
    example = re.search(r"```json\n(.*?)```", (DOCS / "policy.md").read_text(), re.DOTALL)[1]
    assert parse_policy(example).checks[0].id == "unit"
