"""What a model is told in a new draft, so that it need not guess how to install and test."""

import json
import venv

import pytest

from tests.support import local_jobs as jobs
from tests.support.drafts import open_draft
from tests.support.programs import eventually

MANIFEST = json.dumps({"devDependencies": {"vitest": "4"}})
NPMRC = "\ufeffauto-install-peers = false\r\nnode-linker=hoisted ; flat\r\nsave-exact=HIDDEN\r\n_authToken=HIDDEN\r\n"


@pytest.mark.parametrize(
    ("files", "is_installed", "commands"),
    [
        ({"package.json": MANIFEST, "pnpm-lock.yaml": "", "uv.lock": ""}, False, ["uv sync", "pnpm install"]),
        ({"pyproject.toml": "[project]\n", "requirements.txt": ""}, False, ["pip install -r requirements.txt -e ."]),
        ({"pyproject.toml": "[tool.ruff]\n", "package.json": "{}"}, False, None),
        ({"package.json": MANIFEST, "uv.lock": ""}, True, None),
    ],
)
def test_a_draft_names_install_commands_only_if_nothing_is_installed(project, files, is_installed, commands):
    repo = project({**files, ".gitignore": "node_modules\n.venv\n"}, "coding")
    if is_installed:
        repo.write({"node_modules/a/index.js": ""})
        venv.create(repo / ".venv", symlinks=True)
    assert open_draft(repo, "fix", "--exec").opened.get("install", {}).get("commands") == commands
    assert "install" not in open_draft(repo, "without-commands").opened


@pytest.mark.parametrize("excluded", [[], [".npmrc"]])
def test_a_job_gets_the_install_settings_of_npmrc_and_nothing_else_of_it(project, excluded):
    repo = project({".npmrc": NPMRC, "a.js": ""}, {"read": {"include": ["**"], "exclude": excluded}})
    with jobs.local_worker():
        output = jobs.run(open_draft(repo, "fix", "--exec"), "env; cat .npmrc")["output"]
    settings = {"npm_config_auto_install_peers=false", "npm_config_node_linker=hoisted"}
    assert settings.intersection(output.splitlines()) == (set() if excluded else settings)
    assert "HIDDEN" not in output


def test_checks_report_in_few_bytes_and_whole_lines(project):
    checks = [
        {"id": "long", "command": "seq 100000 110000; until [ -e go ]; do sleep 0.05; done"},
        {"id": "short", "command": "seq 1000 1100; echo formatted > a.py"},
        {"id": "missing", "command": "no-such-linter"},
    ]
    repo = project(policy={"checks": checks})
    with jobs.local_worker():
        space = open_draft(repo, "fix", "--exec")
        started = space.verify_project()
        eventually(lambda: space.exec_poll(job_id=started.json["job_id"], cursor="60000").json["output"])
        running = space.exec_poll(job_id=started.json["job_id"])
        space.write_file(path="go", content="")
        result = jobs.finish(space, started)
    assert len(running.text) < 2000
    assert "no cursor" in running.json["next"]
    outputs = {step["id"]: step["output"].splitlines() for step in result["steps"]}
    assert outputs["short"][0] == "1000"
    assert {len(line) for line in outputs["long"][1:]} == {6}
    assert "a program is missing" in result["output"]
    assert "The checks rewrote" in result["output"]


def test_undo_after_a_test_run_reverts_the_edit_and_not_the_tools_cache(project):
    repo = project(policy="coding")
    with jobs.local_worker():
        space = open_draft(repo, "fix", "--exec")
        space.edit("a.py", "one", "two")
        job = jobs.run(space, "mkdir -p .pytest_cache/v; echo '*' > .pytest_cache/.gitignore")
    assert "change_id" not in job
    assert [file["path"] for file in space.undo().json["files"]] == ["a.py"]
