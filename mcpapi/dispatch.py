"""One tool call from start to end: authorize, validate, call, page, audit. Every step fails closed."""

import errno
import logging
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from django.db import DatabaseError, connection, transaction

from mcpapi.calls.arguments import Arguments, parse_arguments
from mcpapi.calls.call import Call, Result, Wait
from mcpapi.catalog import TOOLS, tools_for
from mcpapi.tool import Tool
from mcpapi.tools.reading import ReadMore
from policies.base.text import quoted
from policies.refusal import Code, Refusal
from sessions.callers import Credential, authenticate
from sessions.oauth.listener_identity import ListenerIdentity
from sessions.workspaces.cursors import load_cursor, save_cursor
from sessions.workspaces.workspaces import find_workspace, require_open

logger = logging.getLogger(__name__)

_NO_RECORD = Refusal(
    Code.UNAVAILABLE, "The call could not be recorded, so it was refused. The owner's disk may be full; tell them."
)


class Dispatch:
    """Its methods block, so they run on a worker thread."""

    def __init__(
        self,
        credential: Credential,
        listener: ListenerIdentity,
        name: str,
        given: dict[str, Any],
        tools: Mapping[str, Tool] = TOOLS,
    ) -> None:
        self._credential, self._name, self._given, self._tools = credential, name, given, tools
        # An unknown name is the client's text, and could be anything.
        self._call = Call(name if name in tools else "unknown tool", listener)
        self._resumable: dict[str, Any] = {}

    def start(self) -> Result | Wait:
        outcome = self._guarded(self._run)
        assert outcome is not None
        return outcome

    def look(self, wait: Wait, last: bool) -> Result | Wait | None:
        def look_again() -> Result | None:
            self._authorize()
            return wait.look(self._call, last)

        return self._guarded(look_again)

    def abandon(self) -> None:
        """The client went away while the call was waiting."""
        if not self._call.recorded:
            self._refuse(Refusal(Code.TIMEOUT, "The client stopped waiting."))

    def _authorize(self) -> tuple[Tool, Arguments]:
        call = self._call
        call.caller = authenticate(self._credential)
        call.actor = call.caller.session.actor
        if (tool := self._tools.get(self._name)) is None:
            known = ", ".join(each.name for each in tools_for(call.caller))
            raise Refusal(Code.NOT_FOUND, f"There is no tool {quoted(self._name)}. Use one of {known}.")
        if tool.permission:
            call.caller.require(tool.permission)
        arguments = parse_arguments(tool.arguments, tool.schema, self._given)
        if (token := getattr(arguments, "workspace_token", None)) is not None:
            call.workspace = find_workspace(call.caller, token)
            call.repository = call.workspace.repository.name
            require_open(call.caller, call.workspace)
        return tool, arguments

    def _run(self) -> Result | Wait:
        tool, arguments = self._authorize()
        if isinstance(arguments, ReadMore):
            tool, arguments = self._resume(arguments)
        outcome = tool.handler(self._call, arguments)
        if isinstance(outcome, Result) and outcome.more:
            given = arguments.model_dump(exclude={"workspace_token"}, exclude_defaults=True)
            self._resumable = {"tool": tool.name, "arguments": given, "position": outcome.more}
        return outcome

    def _resume(self, arguments: ReadMore) -> tuple[Tool, Arguments]:
        saved = load_cursor(self._call.workspace, arguments.cursor)
        tool = TOOLS[saved["tool"]]
        if tool.permission:
            self._call.caller.require(tool.permission)
        self._call.position, self._call.detail = saved["position"], tool.name
        return tool, tool.arguments.model_validate({**saved["arguments"], "workspace_token": arguments.workspace_token})

    def _guarded(self, step: Callable[[], Result | Wait | None]) -> Result | Wait | None:
        try:
            outcome = step()
            return self._finish(outcome) if isinstance(outcome, Result) else outcome
        except Refusal as refusal:
            return self._refuse(refusal)
        except DatabaseError as error:
            _log(error)
            connection.close()
            return self._refuse(_NO_RECORD)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                return self._refuse(Refusal(Code.UNAVAILABLE, "The disk is full. Tell the owner, then try again."))
            _log(error)
            return self._refuse(
                Refusal(Code.INTERNAL, "repomcp failed on this call. Its log has the cause; tell the owner.")
            )

    def _finish(self, result: Result) -> Result:
        if self._call.recorded:
            return result
        with transaction.atomic():
            if self._resumable:
                more = f"-- more: read_more cursor={save_cursor(self._call.workspace, self._resumable)}"
                result = replace(result, text=f"{result.text}\n{more}" if result.text else more)
            self._call.record(result.paths)
        return result

    def _refuse(self, refusal: Refusal) -> Result:
        self._call.actor = getattr(refusal, "actor", self._call.actor)
        try:
            self._call.record(refusal.paths, refusal.code)
        except Exception as error:
            _log(error)
            refusal = _NO_RECORD
        return Result(str(refusal), refused=True)


def _log(error: Exception) -> None:
    """Without the message, which can quote a file's content."""
    reason = f": {error}" if isinstance(error, DatabaseError) else ""
    logger.error("%s%s\n%s", type(error).__name__, reason, "".join(traceback.format_tb(error.__traceback__)).rstrip())
