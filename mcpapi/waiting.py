"""Takes a call to its result, sleeping between looks where it must wait."""

import asyncio
import time
from functools import partial

from mcpapi.calls import Result, Wait
from mcpapi.dispatch import Dispatch
from mcpapi.guard import Admission
from mcpapi.pulse import pulse
from mcpapi.threads import run_for, run_later


async def carry_out(admission: Admission, dispatch: Dispatch) -> Result:
    outcome = await run_for(admission.session_id, dispatch.start)
    return await _waited(admission, dispatch, outcome) if isinstance(outcome, Wait) else outcome


async def _waited(admission: Admission, dispatch: Dispatch, wait: Wait) -> Result:
    deadline = time.monotonic() + wait.seconds
    while True:
        mark, left = pulse().mark(), deadline - time.monotonic()
        if isinstance(result := await run_for(admission.session_id, partial(dispatch.look, wait, left <= 0)), Result):
            return result
        try:
            await pulse().sleep(mark, left)
        except asyncio.CancelledError:
            run_later(dispatch.abandon)
            raise
