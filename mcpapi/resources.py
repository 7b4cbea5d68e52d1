"""Status as MCP resources: listed, read afresh, and subscribed to."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp.shared.exceptions import MCPError

from mcpapi.arguments import Arguments
from mcpapi.calls import Call, Wait
from mcpapi.dispatch import Dispatch
from mcpapi.following import Follower
from mcpapi.guard import admission_of, record_refusal
from mcpapi.pulse import pulse
from mcpapi.threads import run_for
from mcpapi.tool import tool
from mcpapi.tools.forge import fresh_snapshot
from mcpapi.waiting import carry_out
from policies.permissions import Permission
from policies.refusal import Refusal
from repos.forge.polling import snapshot_of
from sessions.callers import Caller
from sessions.models import Watch
from sessions.watches import URI_PREFIX, authorized_watch

Context = ServerRequestContext[Any, Any]

MAX_FOLLOWED = 10
_JSON = "application/json"


class ResourceRead(Arguments):
    uri: str


@tool("Read a resource", Permission.STATUS_SUBSCRIBE)
def resource_read(call: Call, arguments: ResourceRead) -> Wait:
    """Not in the catalog: it lets a resource be authorized and audited as a call is."""
    return fresh_snapshot(call, authorized_watch(call.caller, arguments.uri), wrapped=False)


async def list_resources(context: Context, params: types.PaginatedRequestParams | None) -> types.ListResourcesResult:
    admission = admission_of(context)
    return types.ListResourcesResult(resources=await run_for(admission.session_id, partial(_listed, admission.caller)))


async def list_templates(
    context: Context, params: types.PaginatedRequestParams | None
) -> types.ListResourceTemplatesResult:
    """None, because only watch_repository can name a resource."""
    return types.ListResourceTemplatesResult(resource_templates=[])


async def read_resource(context: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
    admission, tools = admission_of(context), {resource_read.name: resource_read}
    dispatch = Dispatch(admission.credential, admission.entrance, resource_read.name, {"uri": params.uri}, tools)
    if (result := await carry_out(admission, dispatch)).refused:
        raise MCPError(types.INVALID_PARAMS, result.text, {"uri": params.uri})
    return types.ReadResourceResult(
        contents=[types.TextResourceContents(uri=params.uri, mime_type=_JSON, text=result.text)]
    )


async def listen(context: Context, params: types.SubscriptionsListenRequestParams) -> types.SubscriptionsListenResult:
    admission, uris = admission_of(context), params.notifications.resource_subscriptions or []
    if admission.entrance.tunnelled or len(uris) > MAX_FOLLOWED:
        problem = f"A stream follows up to {MAX_FOLLOWED} resources, and none passes a tunnel. Read them instead."
        raise MCPError(types.INVALID_PARAMS, problem)
    try:
        sent = await run_for(admission.session_id, partial(_as_they_stand, admission.caller, uris))
    except Refusal as refusal:
        raise MCPError(types.INVALID_PARAMS, str(refusal)) from None
    bus = InMemorySubscriptionBus()
    handler, follower = ListenHandler(bus), Follower(admission.credential, dict(sent))

    async def publish() -> None:
        try:
            with suppress(Refusal):
                while True:
                    mark = pulse().mark()
                    for uri in {event.uri for event in await run_for(admission.session_id, follower.news)}:
                        await bus.publish(ResourceUpdated(uri))
                    await pulse().sleep(mark)
        finally:
            handler.close()

    publishing = asyncio.create_task(publish())
    try:
        return await handler(context, params)
    finally:
        publishing.cancel()


def _as_they_stand(caller: Caller, uris: list[str]) -> dict[str, Any]:
    try:
        return {uri: snapshot_of(authorized_watch(caller, uri).status) for uri in uris}
    except Refusal as refusal:
        record_refusal(caller.session.actor, refusal.code, "subscription refused")
        raise


def _listed(caller: Caller) -> list[types.Resource]:
    resources = []
    for watch in Watch.objects.filter(session=caller.session)[:200]:
        with suppress(Refusal):
            root = authorized_watch(caller, watch.pk).status.root
            resources.append(
                types.Resource(uri=URI_PREFIX + watch.pk, name=f"Status of {watch.name or root}", mime_type=_JSON)
            )
    return resources
