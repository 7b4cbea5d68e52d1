import subprocess
import sys
import sysconfig
import venv

import pytest

from repos.checkout.registry import open_checkout
from repos.sandbox.checks import find_checks
from tests.support.agents import sha
from tests.support.checkouts import FORGE_TOKEN, Repo

SOURCE = "def double(number):\n    return number * 2\n"
PROJECT = {
    "pyproject.toml": '[project]\nname = "maths"\nversion = "1"\n[build-system]\nrequires = []\nbuild-backend = "hatchling.build"\n',
    "src/maths/__init__.py": SOURCE,
    "tests/test_maths.py": "from maths import double\n\ndef test_double():\n    assert double(4) == 8\n\ndef test_zero():\n    assert not double(0)\n",
    ".gitignore": ".venv\n",
}


@pytest.fixture
def installed(tmp_path):
    """A project with a src layout, installed editable in its own environment. It borrows our pip and pytest."""
    repo = Repo.create(tmp_path / "maths", PROJECT)
    venv.create(repo / ".venv", symlinks=True)
    [packages] = (repo / ".venv/lib").glob("python*/site-packages")
    (packages / "tools.pth").write_text(sysconfig.get_path("purelib"))
    pip_install = [repo / ".venv/bin/python", "-m", "pip", "install", "-q", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip_install, "-e", repo.path], check=True, capture_output=True)
    return repo


def wait_for_job(space, reply):
    """Polls the job that `reply` started until it ends, and returns its result."""
    job = reply.json
    while job["state"] in ("queued", "running"):
        job = space.exec_poll(job_id=job["job_id"], wait_s=45).json
    return job


@pytest.mark.parametrize("may_exec", [False, True])
def test_a_failing_check_passes_once_a_fix_is_tried_and_applied(running, installed, may_exec):
    runner = {"kind": "python-pytest", "executable": sys.executable}
    repo, space = running(repo=installed, policy={"runner": runner}, exec=may_exec)
    space.edit("src/maths/__init__.py", "* 2", "* 3")
    broken = wait_for_job(space, space.verify_project())
    assert broken["passed"] is False
    assert broken["ran_in"] == ("checkout" if may_exec else "copy")
    assert "FAILED tests/test_maths.py::test_double" in broken["steps"][0]["output"]
    fix = {"op": "edit", "path": "src/maths/__init__.py", "old_text": "* 3", "new_text": "* 2"}
    fix["expected_sha256"] = sha(SOURCE.replace("2", "3"))
    before = repo.snapshot(with_git=True)
    tried = wait_for_job(space, space.isolated_change(changes=[fix]))
    assert tried["passed"]
    assert "+    return number * 2" in tried["diff"]
    assert repo.snapshot(with_git=True) == before
    assert space.apply_changes(changes=[fix]).ok
    assert wait_for_job(space, space.verify_project())["passed"]


def test_the_copy_holds_only_what_the_model_may_read(running, state):
    probe = "ls -A; rev a.py; touch new; touch node_modules/new 2>&1; cat node_modules/p; exit 1"
    checks = [{"id": "fine", "command": "true"}, {"id": "probe", "command": probe}]
    files = {"a.py": f"{FORGE_TOKEN}\n", ".env": "", "key.pem": "", ".gitignore": "*.log\nnode_modules\n"}
    repo, space = running(files, {"checks": checks}, exec=False)
    repo.write({"ignored.log": "", "untracked.py": "", "node_modules/p": "package\n"})
    before = repo.snapshot(with_git=True)
    job = wait_for_job(space, space.verify_project())
    assert [(step["id"], step["passed"]) for step in job["steps"]] == [("probe", False), ("fine", True)]
    lines = job["steps"][0]["output"].splitlines()
    # The file is printed reversed, so the mask must come from the copy and not from the log.
    assert lines[:5] == [".gitignore", "a.py", "node_modules", "untracked.py", "[secret masked]"[::-1]]
    assert "Read-only" in lines[5]
    assert lines[6] == "package"
    assert repo.snapshot(with_git=True) == before
    assert not (state / "scratch" / job["job_id"]).exists()
    assert wait_for_job(space, space.verify_project(check="fine"))["passed"]
    assert "fine, probe" in space.verify_project(check="nope").text


def test_no_checks_is_never_a_pass(running):
    _, space = running()
    result = space.verify_project().json
    assert result["passed"] is False
    assert "No checks were found" in result["output"]


@pytest.mark.parametrize(
    ("files", "ids"),
    [
        ({"pyproject.toml": "[tool.ruff]\n", "tests/test_a.py": "", "Makefile": "test:\n"}, ["ruff", "pytest"]),
        ({"package.json": '{"scripts": {"lint": "eslint", "test": "echo no test specified"}}'}, ["npm-lint"]),
        ({"package.json": "[", "Cargo.toml": "", "go.mod": ""}, ["cargo", "go"]),
        ({"Makefile": "check:\n\ttrue\n"}, ["make"]),
    ],
)
def test_checks_are_detected(server, project, files, ids):
    checkout = open_checkout(project(files).record)
    assert [check.id for check in find_checks(checkout)] == ids
