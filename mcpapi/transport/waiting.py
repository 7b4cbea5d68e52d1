"""Takes a call to its result, sleeping between looks where it must wait."""

import asyncio
import time
from functools import partial

from mcpapi.calls.call import Result, Wait
from mcpapi.calls.request import AuthenticatedRequest
from mcpapi.calls.threads import run_in_background, run_in_session_thread
from mcpapi.calls.wakeup_listener import wakeup_listener
from mcpapi.dispatch import Dispatch


async def run_call(admission: AuthenticatedRequest, dispatch: Dispatch) -> Result:
    outcome = await run_in_session_thread(admission.session_id, dispatch.start)
    return await _waited(admission, dispatch, outcome) if isinstance(outcome, Wait) else outcome


async def _waited(admission: AuthenticatedRequest, dispatch: Dispatch, wait: Wait) -> Result:
    deadline = time.monotonic() + wait.seconds
    while True:
        mark, left = wakeup_listener().mark(), deadline - time.monotonic()
        if isinstance(
            result := await run_in_session_thread(admission.session_id, partial(dispatch.look, wait, left <= 0)), Result
        ):
            return result
        try:
            await wakeup_listener().sleep(mark, left)
        except asyncio.CancelledError:
            run_in_background(dispatch.abandon)
            raise
