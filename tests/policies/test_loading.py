import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policies.refusal import Refusal
from policies.rules import Rules
from policies.rules.loading import parse_policy

FULL = {
    "version": 2,
    "read": {"include": ["src/**", "README.md"], "exclude": ["src/private/"]},
    "write": {"include": ["src/**"], "exclude": []},
    "create": {"paths": [], "directories": ["src/"], "extensions": [".py"]},
    "dotfiles": [".github/**"],
    "secret_exceptions": [".env.example"],
    "checks": [{"id": "unit", "path": "tests/test_a.py"}, {"id": "lint", "command": "ruff check"}],
    "runner": {"kind": "python-pytest", "executable": "/usr/bin/python3", "dependencies": "/opt/site"},
    "limits": {"page_lines": 50},
    "mask_secrets": False,
}
TEXT = json.dumps(FULL, indent=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_loads_as_people_save_it(encoding, ending):
    policy = parse_policy(TEXT.replace("\n", ending).encode(encoding))
    assert (policy.limits.page_lines, policy.limits.page_bytes) == (50, 32768)
    assert not Rules(policy).read("src/private/a.py")
    assert Rules(policy).create("src/new.py")
    assert parse_policy(json.dumps(policy.as_json())).digest == policy.digest


def test_version_1_lists_are_exact():
    lists = {"files": ["a.py", "b.py", "t.py"], "editable": ["a.py"], "creatable": ["c.py"], "tests": ["t.py"]}
    rules = Rules(parse_policy(json.dumps(lists)))
    assert [
        bool(each) for each in (rules.write("a.py"), rules.write("b.py"), rules.create("c.py"), rules.read("d.py"))
    ] == [True, False, True, False]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"version": 2,\n // note\n "read": {}}', "line 2: JSON has no comments"),
        ('```json\n{"version": 2}\n```', "line 1: remove the Markdown fence"),
        ('{"version": 2, "checks": [{"id": "a", "command": "\\u0000"}]}', "checks[0]: its command holds a NUL"),
        ('{"version": 2,\n "read": {"include": ["a",\n]}}', "line 2: JSON allows no trailing comma"),
        ('{"version": 2, "read": {"include": [], "exlude": []}}', "read.exlude: unknown key (is exclude meant?)"),
        ('{"version": 2, "read": {"include": ["a", "/b"]}}', "read.include[1]: '/b' starts with /"),
        ('{"version": 2, "read": {"include": []}, "read": {"include": []}}', "appears twice"),
        ('{"version": 2, "read": {"include": []}, "secret_exceptions": [".env"]}', "secret_exceptions[0]"),
        ('{"version": 3, "read": {"include": []}}', "version"),
        ("", "it is empty"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda text: repr(text)[:40],
)
def test_a_mistake_is_refused_with_its_place(text, said):
    with pytest.raises(Refusal) as refused:
        parse_policy(text)
    assert said in refused.value.message


values = st.recursive(st.none() | st.booleans() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3))


@given(
    st.sampled_from(list(FULL)), values | st.dictionaries(st.sampled_from(["include", "paths", "page_lines"]), values)
)
def test_any_value_gives_working_rules_or_a_refusal(key, value):
    try:
        policy = parse_policy(json.dumps({**FULL, key: value}))
    except Refusal as refusal:
        assert "invalid" in refusal.message
    else:
        assert not Rules(policy).read(".env")


def test_a_version_1_file_may_say_so():
    assert parse_policy('{"version": 1, "files": ["a.py"]}') == parse_policy('{"files": ["a.py"]}')
