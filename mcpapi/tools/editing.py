"""The tools that change files and undo changes."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from mcpapi.calls.arguments import Arguments, ExplainedRequestId, InWorkspace, Name, Path, RequestId
from mcpapi.calls.call import Call, Result, as_json, compact_json
from mcpapi.tool import Effect, tool
from policies.refusal import Code, Refusal
from policies.rules.permissions import Permission
from repos.edits.patching.parsing import parse_patch
from repos.edits.planning import MAX_CHANGES, EditOperation, Operation
from sessions.changes.edits import apply_edits, preview_edits
from sessions.changes.undo import undo_for_agent
from sessions.workspaces.replay import IdempotentRequest

Hash = Annotated[str, Field(max_length=100)]


class EditFile(InWorkspace):
    path: Path
    old_text: str = Field(min_length=1, description="Exact, and unique in the file.")
    new_text: str
    expected_sha256: Hash = Field(description="From the last read or change.")
    request_id: ExplainedRequestId
    replace_all: bool = False


@tool("Edit a file", Permission.CONTENT_WRITE, Effect.CHANGES)
def edit_file(call: Call, arguments: EditFile) -> Result:
    """Replaces literal text. Needs write access."""
    return _apply(call, arguments, [EditOperation("edit", **_operation_fields(arguments))])


class WriteFile(InWorkspace):
    path: Path
    content: str
    request_id: RequestId
    expected_sha256: Hash | None = Field(None, description="Needed to replace a file.")


@tool("Write a file", Permission.CONTENT_WRITE, Effect.CHANGES)
def write_file(call: Call, arguments: WriteFile) -> Result:
    """Creates a file and its folders, or replaces one whole."""
    return _apply(call, arguments, [EditOperation("write", **_operation_fields(arguments))])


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
    operations = edit_operations(arguments.changes)
    return _preview(call, operations) if arguments.dry_run else _apply(call, arguments, operations)


class ApplyPatch(InWorkspace):
    patch: str
    request_id: RequestId
    dry_run: bool = False


@tool("Apply a patch", Permission.CONTENT_WRITE, Effect.CHANGES)
def apply_patch(call: Call, arguments: ApplyPatch) -> Result:
    """Applies a unified diff or a *** Begin Patch, all or none. Needs no hash."""
    # This refuses a patch over the policy's size limit before it is read.
    request_of(call, arguments, arguments.request_id)
    patches = parse_patch(arguments.patch)
    return _preview(call, patches) if arguments.dry_run else _apply(call, arguments, patches)


class Undo(InWorkspace):
    request_id: RequestId
    change_id: Name | None = None


@tool("Undo a change", Permission.CONTENT_WRITE, Effect.CHANGES)
def undo(call: Call, arguments: Undo) -> Result:
    """Reverts a change or job, by default the latest. Later changes to other lines stay."""
    request = request_of(call, arguments, arguments.request_id)
    outcome = undo_for_agent(
        request=request,
        checkout=call.checkout,
        change_id=arguments.change_id,
        named_paths=call.named_paths,
        record_call=partial(record_change, call),
    )
    note_new_versions(call, outcome)
    return change_result(call, outcome)


def edit_operations(batch: list[FileChange]) -> list[EditOperation]:
    return [EditOperation(**change.model_dump()) for change in batch]


def request_of(call: Call, arguments: InWorkspace, request_id: str) -> IdempotentRequest:
    """Returns the call as a request that takes effect once. Refuses one that exceeds the policy's size limit."""
    # A retry may wait for a different time or ask for another layout, and is still the same request.
    values = arguments.model_dump(exclude={"workspace_token", "wait_s", "as_text"}, exclude_defaults=True)
    limits = call.checkout.rules.limits
    limit = min(limits.payload_bytes, limits.request_body_bytes)
    if len(compact_json(values).encode()) > limit:
        raise Refusal(
            Code.TOO_LARGE, f"This repository's policy allows {limit:,} bytes a request. Send less at a time."
        )
    return IdempotentRequest.of(call.workspace, request_id, call.tool, values)


def change_result(call: Call, outcome: dict[str, Any]) -> Result:
    """Returns a change's outcome as a result, and names its files in the audit row."""
    call.named_paths.update(file["path"] for file in outcome["files"])
    return as_json(outcome)


def record_change(call: Call, outcome: dict[str, Any]) -> None:
    """Writes the audit row of a change. It is called in the change's transaction."""
    call.record(change_result(call, outcome).body)


def _operation_fields(arguments: InWorkspace) -> dict[str, Any]:
    return arguments.model_dump(exclude={"workspace_token", "request_id"})


def _preview(call: Call, operations: Sequence[Operation]) -> Result:
    return change_result(call, preview_edits(workspace=call.workspace, checkout=call.checkout, operations=operations))


def _apply(
    call: Call, arguments: EditFile | WriteFile | ApplyChanges | ApplyPatch, operations: Sequence[Operation]
) -> Result:
    request = request_of(call, arguments, arguments.request_id)
    record = partial(record_change, call)
    outcome = apply_edits(request=request, checkout=call.checkout, operations=operations, record_call=record)
    note_new_versions(call, outcome)
    return change_result(call, outcome)


def note_new_versions(call: Call, outcome: dict[str, Any]) -> None:
    """Notes the files whose new hashes the result gives, unless they have changed again already."""
    for file in outcome["files"]:
        with suppress(Refusal):
            if file["sha256"] and (document := call.checkout.read(file["path"])).sha256 == file["sha256"]:
                call.shown.append(document)
