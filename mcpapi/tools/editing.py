"""Changing files, and taking changes back."""

from typing import Annotated, Any, Literal

from pydantic import Field

from mcpapi.calls.arguments import Arguments, InWorkspace, Name, Path, RequestId
from mcpapi.calls.call import Call, Result, as_json, compact_json
from mcpapi.tool import Effect, tool
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.edits.planning import MAX_CHANGES, EditOperation
from sessions.changes import changes
from sessions.workspaces.replay import Request

Hash = Annotated[str, Field(max_length=100)]


class EditFile(InWorkspace):
    path: Path
    old_text: str = Field(min_length=1, description="Exact text that occurs once, without line numbers.")
    new_text: str
    expected_sha256: Hash = Field(description="From the last read or change.")
    request_id: RequestId
    replace_all: bool = False


@tool("Edit a file", Permission.CONTENT_WRITE, Effect.CHANGES)
def edit_file(call: Call, arguments: EditFile) -> Result:
    """Replaces literal text. Needs a code workspace. Encoding and line ends are kept."""
    return _apply(call, arguments, [EditOperation("edit", **_own(arguments))])


class WriteFile(InWorkspace):
    path: Path
    content: str
    request_id: RequestId
    expected_sha256: Hash | None = Field(None, description="Needed to replace a file.")


@tool("Write a file", Permission.CONTENT_WRITE, Effect.CHANGES)
def write_file(call: Call, arguments: WriteFile) -> Result:
    """Creates a file and its folders, or replaces one whole."""
    return _apply(call, arguments, [EditOperation("write", **_own(arguments))])


class FileChange(Arguments):
    op: Literal["edit", "write", "delete", "move"]
    path: Path
    expected_sha256: Hash | None = Field(None, description="Needed for any existing file.")
    old_text: str | None = None
    new_text: str | None = None
    replace_all: bool = False
    content: str | None = None
    to: Path | None = None


Batch = Annotated[list[FileChange], Field(min_length=1, max_length=MAX_CHANGES)]


class ApplyChanges(InWorkspace):
    changes: Batch
    request_id: RequestId
    dry_run: bool = False


@tool("Apply several changes", Permission.CONTENT_WRITE, Effect.CHANGES)
def apply_changes(call: Call, arguments: ApplyChanges) -> Result:
    """Edits, writes, deletes and moves, in order: all or none. Several may touch one file."""
    batch = instructions(arguments.changes)
    if arguments.dry_run:
        return _changed(changes.preview_batch(workspace=call.workspace, checkout=call.checkout, batch=batch))
    return _apply(call, arguments, batch)


class Undo(InWorkspace):
    request_id: RequestId
    change_id: Name | None = None


@tool("Undo a change", Permission.CONTENT_WRITE, Effect.CHANGES)
def undo(call: Call, arguments: Undo) -> Result:
    """Restores the exact bytes from before a change or job, by default the latest."""
    request, change_id = request_of(call, arguments, arguments.request_id), arguments.change_id
    return _changed(
        changes.undo_for_agent(request=request, checkout=call.checkout, change_id=change_id, record=call.record)
    )


def instructions(batch: list[FileChange]) -> list[EditOperation]:
    return [EditOperation(**change.model_dump()) for change in batch]


def request_of(call: Call, arguments: InWorkspace, request_id: str) -> Request:
    # How long to wait is no part of what is asked.
    asked = arguments.model_dump(exclude={"workspace_token", "wait_s"}, exclude_defaults=True)
    limits = call.checkout.rules.limits
    if len(compact_json(asked).encode()) > (limit := min(limits.payload_bytes, limits.request_body_bytes)):
        raise Refusal(
            Code.TOO_LARGE, f"This repository's policy allows {limit:,} bytes a request. Send less at a time."
        )
    return Request.of(call.workspace, request_id, call.tool, asked)


def _own(arguments: InWorkspace) -> dict[str, Any]:
    return arguments.model_dump(exclude={"workspace_token", "request_id"})


def _apply(call: Call, arguments: EditFile | WriteFile | ApplyChanges, batch: list[EditOperation]) -> Result:
    request = request_of(call, arguments, arguments.request_id)
    return _changed(changes.apply_batch(request=request, checkout=call.checkout, batch=batch, record=call.record))


def _changed(outcome: dict[str, Any]) -> Result:
    return as_json(outcome, [file["path"] for file in outcome["files"]])
