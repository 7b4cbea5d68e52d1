"""No tool reveals what is hidden in a submodule, in an installed library or behind a link."""

import re

import pytest

from policies.rules import Verdict
from tests.leaks.probing import MARKER, POLICY, any_tool_leaks, open_in_mode, output_of_every_tool, output_on_record
from tests.support.submodules import add_submodule

STORED = "node_modules/.pnpm/all@1/node_modules"
LINKS = {
    "to-env": "sub/.env",
    "to-local": "local",
    "to-masked.py": "sub/masked.py",
    "node_modules/lib": ".pnpm/all@1/node_modules/lib",
    "node_modules/local": "../local",
}
TARGET_PATHS_WITHIN = [
    *(f"sub/{name}" for name in ("", ".env", "private/a.py", "ignored.log", "masked.py")),
    *(f"node_modules/{name}" for name in ("", "lib/.env", "lib/masked.py", ".cache/a.py")),
    *LINKS,
    f"{STORED}/private/a.py",
    ".venv/bin/activate",
    "local/node_modules/a.py",
]


@pytest.fixture
def seeded_within(project, tmp_path):
    """A repository with the marker in the hidden and masked places of a submodule and of libraries, and behind links."""
    code = f"def {MARKER}(): return 'value'\n"
    masked = f"value = 'https://u:{MARKER}@h'\n"
    policy = {**POLICY, "read": {"include": ["**"], "exclude": ["sub/private", "node_modules/private"]}}
    repo = project({".gitignore": "node_modules\n.venv\nlocal\n", "a.py": "value = 1\n"}, policy)
    files = {".env": code, f"{MARKER}.pem": code, "private/a.py": code, "masked.py": masked, ".gitignore": "*.log\n"}
    sub = add_submodule(repo, "sub", files, tmp_path / "origin")
    sub.commit({".env": code * 2}, f"{MARKER}, in a commit of hidden files")
    sub.commit({"masked.py": masked * 2}, f"Use https://u:{MARKER}@h")
    for link, target in LINKS.items():
        (repo / link).parent.mkdir(exist_ok=True)
        (repo / link).symlink_to(target)
    repo.commit()
    sub.write({"ignored.log": code, f"{MARKER}.log": code, "private/a.py": code * 2})
    hidden = [
        f"{STORED}/private/a.py",
        f"{STORED}/private/{MARKER}.py",
        f"{STORED}/lib/.env",
        f"{STORED}/lib/{MARKER}.pem",
    ]
    hidden += ["node_modules/.cache/a.py", ".venv/bin/activate", "local/node_modules/a.py", f"local/{MARKER}.py"]
    repo.write({**dict.fromkeys(hidden, code), f"{STORED}/lib/masked.py": masked})
    return repo


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["code", "pinned", "draft"])
def test_no_tool_leaks_from_a_submodule_a_library_or_a_link(seeded_within, no_worker, mode, caplog):
    agent, workspace = open_in_mode(seeded_within, mode)
    output = str(workspace.opened) + output_of_every_tool(seeded_within, agent, workspace.token, TARGET_PATHS_WITHIN)
    output += output_on_record(caplog)
    for path in ("sub/masked.py", "node_modules/lib/masked.py"):
        assert re.search(rf"== {path} .*\n1.value = .*\[secret masked]", output)
    assert MARKER not in output


@pytest.mark.slow
@pytest.mark.parametrize("check", ["library", "link"])
def test_that_test_fails_with_a_check_switched_off(seeded_within, no_worker, monkeypatch, check):
    patches = {
        "library": ("policies.rules.libraries.LibraryFolder.usual_name", lambda library, path: path),
        "link": ("repos.checkout.routes.Router.verdict", lambda *_: Verdict(True, "")),
    }
    monkeypatch.setattr(*patches[check])
    agent, workspace = open_in_mode(seeded_within, "inspect")
    assert any_tool_leaks(seeded_within, agent, workspace.token, TARGET_PATHS_WITHIN)
