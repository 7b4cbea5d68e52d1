"""A call whose client goes away still gets exactly one audit row."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from mcpapi.calls.arguments import Arguments
from mcpapi.calls.call import Call, Result, Wait
from mcpapi.dispatch import Dispatch
from mcpapi.tool import tool
from mcpapi.transport.waiting import run_call
from policies.base.signing import token_hash
from policies.models import AuditEvent
from sessions.callers import Credential, authenticate
from sessions.oauth.listener_identity import ListenerIdentity
from tests.support.agents import Agent
from tests.support.programs import eventually


@pytest.mark.parametrize(
    ("moment", "outcome"), [("start", "TIMEOUT"), ("poll", "TIMEOUT"), ("sleep", "TIMEOUT"), ("answer", "ok")]
)
def test_a_disconnect_at_any_moment_leaves_one_row(state, monkeypatch, moment, outcome):
    # The call must run on new threads, which connect to this test's database.
    pool = ThreadPoolExecutor(3)
    monkeypatch.setattr("mcpapi.calls.threads._call_pool", pool)
    reached = threading.Event()
    disconnected = threading.Event()

    def pause_at(here):
        if here == moment:
            reached.set()
            disconnected.wait(20)

    def poll(call, is_last):
        pause_at("poll")
        pause_at("answer")
        if moment == "sleep":
            reached.set()
        return Result("done") if moment == "answer" else None

    @tool("Wait", None)
    def slow(call: Call, arguments: Arguments) -> Wait:
        pause_at("start")
        return Wait(30, poll)

    agent = Agent()
    listener = ListenerIdentity("http://127.0.0.1:1")
    credential = Credential(token_hash(agent.token), listener.audience)
    request = SimpleNamespace(session_id=agent.session.pk, caller=authenticate(credential))

    async def call_and_disconnect():
        task = asyncio.create_task(run_call(request, Dispatch(credential, listener, "slow", {}, {"slow": slow})))
        await asyncio.to_thread(reached.wait, 20)
        await asyncio.sleep(0.05)
        task.cancel()
        await asyncio.sleep(0.05)
        disconnected.set()
        await asyncio.sleep(0.05)

    pool.submit(asyncio.run, call_and_disconnect()).result()
    rows = AuditEvent.objects.filter(tool="slow")
    eventually(rows.exists, 5)
    pool.shutdown()
    assert [(row.session_id, row.outcome) for row in rows] == [(agent.session.pk, outcome)]
