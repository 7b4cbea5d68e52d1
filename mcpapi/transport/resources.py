"""Status as MCP resources: listed, read afresh, and subscribed to."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp.shared.exceptions import MCPError

from mcpapi.calls.arguments import Arguments
from mcpapi.calls.call import Call, Wait
from mcpapi.calls.request import authenticated_request
from mcpapi.calls.threads import run_in_session_thread
from mcpapi.calls.wakeup_listener import wakeup_listener
from mcpapi.dispatch import Dispatch
from mcpapi.events.follower import Follower
from mcpapi.tool import tool
from mcpapi.tools.forge import fresh_snapshot
from mcpapi.transport.guard import record_refusal
from mcpapi.transport.waiting import run_call
from policies.refusal import Refusal
from policies.rules.permissions import Permission
from repos.forge.polling import snapshot_of
from sessions.access.watches import URI_PREFIX, authorized_watch
from sessions.callers import Caller
from sessions.models import Watch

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
    admission = authenticated_request(context)
    return types.ListResourcesResult(
        resources=await run_in_session_thread(admission.session_id, partial(_listed, admission.caller))
    )


async def list_templates(
    context: Context, params: types.PaginatedRequestParams | None
) -> types.ListResourceTemplatesResult:
    """None, because only watch_repository can name a resource."""
    return types.ListResourceTemplatesResult(resource_templates=[])


async def read_resource(context: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
    admission, tools = authenticated_request(context), {resource_read.name: resource_read}
    dispatch = Dispatch(admission.credential, admission.listener, resource_read.name, {"uri": params.uri}, tools)
    if (result := await run_call(admission, dispatch)).refused:
        raise MCPError(types.INVALID_PARAMS, result.text, {"uri": params.uri})
    return types.ReadResourceResult(
        contents=[types.TextResourceContents(uri=params.uri, mime_type=_JSON, text=result.text)]
    )


async def listen(context: Context, params: types.SubscriptionsListenRequestParams) -> types.SubscriptionsListenResult:
    admission, uris = authenticated_request(context), params.notifications.resource_subscriptions or []
    if admission.listener.tunnelled or len(uris) > MAX_FOLLOWED:
        problem = f"A stream follows up to {MAX_FOLLOWED} resources, and none passes a tunnel. Read them instead."
        raise MCPError(types.INVALID_PARAMS, problem)
    try:
        sent = await run_in_session_thread(admission.session_id, partial(_as_they_stand, admission.caller, uris))
    except Refusal as refusal:
        raise MCPError(types.INVALID_PARAMS, str(refusal)) from None
    bus = InMemorySubscriptionBus()
    handler, follower = ListenHandler(bus), Follower(admission.credential, dict(sent))

    async def publish() -> None:
        try:
            with suppress(Refusal):
                while True:
                    mark = wakeup_listener().mark()
                    for uri in {
                        event.uri for event in await run_in_session_thread(admission.session_id, follower.news)
                    }:
                        await bus.publish(ResourceUpdated(uri))
                    await wakeup_listener().sleep(mark)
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
