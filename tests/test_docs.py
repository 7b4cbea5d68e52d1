import re

from policies.rules.loading import parse_policy
from tests.reference import DOCS, current_pages
from tests.releases.environment import default_number, documented_settings, load_settings

CLONE = DOCS.parent
PAGES = [*CLONE.glob("*.md"), *DOCS.glob("*.md")]
PACKAGES = ("policies", "repos", "sessions", "mcpapi", "repomcp_site")


def product_source():
    return "\n".join(path.read_text() for package in PACKAGES for path in (CLONE / package).rglob("*.py"))


def heading_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_generated_pages_are_current():
    outdated = [path.name for path, text in current_pages().items() if path.read_text() != text]
    assert outdated == [], "Run python -m tests.reference"


def test_every_setting_is_documented():
    read_by_the_code = re.findall(r'(?:get|int_setting)\(\s*"(REPOMCP_\w+)"', product_source())
    assert set(read_by_the_code) == set(documented_settings())


def test_the_documented_defaults_are_the_real_ones(tmp_path):
    defaults = documented_settings()
    state_folder = load_settings(REPOMCP_HOME="", XDG_DATA_HOME="", HOME=str(tmp_path))["STATE_DIR"]
    assert f"`~/{state_folder.relative_to(tmp_path.resolve())}`" in defaults.pop("REPOMCP_HOME")
    source = product_source()
    for name, default in defaults.items():
        if default.isdigit():
            assert default_number(name) == int(default), name
        elif default:
            # These are read where they are used, not in the settings module, so look for the string literal.
            assert f'"{default.strip("`")}"' in source, name


def test_every_relative_link_has_a_target():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)(?:#([^)]+))?\)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
            if anchor:
                assert anchor in heading_anchors(page.parent / target), (page.name, anchor)


def test_the_example_policy_loads():
    example = re.search(r"```json\n(.*?)```", (DOCS / "policy.md").read_text(), re.DOTALL)[1]
    assert parse_policy(example).checks[0].id == "unit"
