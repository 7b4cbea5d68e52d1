"""The product must survive bad input. `make soak` sends a hundred times as much as these tests."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpapi.catalog import TOOLS
from policies.refusal import Refusal
from repos.git.remotes import parse_project_query, parse_remote
from sessions.jobs.results import parse_cursor
from tests.support.bad_arguments import FILES
from tests.support.bad_input import BadInput
from tests.support.bad_values import ODD_TEXTS
from tests.support.servers import require_sandbox, serving

texts = st.lists(st.sampled_from(ODD_TEXTS) | st.text(max_size=5), max_size=4).map("".join)


@pytest.mark.slow
@pytest.mark.database
@pytest.mark.parametrize("mode", ["code", "draft"])
def test_no_input_gives_a_500_a_traceback_or_a_hang(project, mode):
    require_sandbox()
    with serving(REPOMCP_APPROVAL_WAIT_S="0") as server:
        sender = BadInput(server, project(FILES, "coding"), seed=1, mode=mode)
        sender.send(1000)
    # The input must reach the handlers, and not all be rejected by the first check.
    tools_that_succeeded = {name for name, code in sender.outcomes if name in TOOLS and code == "ok"}
    assert len(tools_that_succeeded) > len(TOOLS) * 0.7
    assert ({"draft_status", "draft_sync"} <= tools_that_succeeded) == (mode == "draft")
    for outcome in (("/mcp", 400), ("/oauth/token", 400), ("/oauth/authorize", 200), ("websocket", "error")):
        assert outcome in sender.outcomes


@given(st.sampled_from(["", "https://", "ssh://git@", "git@", "https://u:p@h/"]), texts)
def test_any_remote_is_an_identity_or_none(start, rest):
    for identity in filter(None, (parse_remote(start + rest), parse_project_query(start + rest))):
        assert identity.path
        assert (identity.host + identity.path).isprintable()
        assert "@" not in identity.host


@given(texts)
def test_any_job_cursor_is_an_offset_or_refused(text):
    try:
        assert 0 <= parse_cursor(text) < 2**63
    except Refusal as refusal:
        assert refusal.code == "CURSOR_INVALID"


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("read_file", {"path": "a.py", "max_lines": 2001}),
        ("grep", {"pattern": "a", "limit": 5001}),
        ("glob", {"pattern": "a", "limit": 5001}),
        ("read_many", {"paths": ["a.py"] * 21}),
        ("fast_context", {"prompt": "a", "max_files": 13}),
        ("exec", {"cmd": "true", "wait_s": 46}),
        ("exec", {"cmd": "true", "timeout_s": 1801}),
    ],
)
def test_an_argument_past_its_limit_is_refused_by_name(coding, tool, arguments):
    _, workspace = coding()
    reply = getattr(workspace, tool)(**arguments)
    *_, argument_past_its_limit = arguments
    assert reply.code in ("INVALID_ARGUMENT", "TOO_LARGE")
    assert argument_past_its_limit in reply.text


def test_a_checkout_with_too_many_paths_is_refused(coding):
    repo, workspace = coding(policy={"limits": {"inventory_paths": 3}})
    repo.write(dict.fromkeys("bcde", ""))
    assert workspace.glob(pattern="*").code == "TOO_LARGE"
