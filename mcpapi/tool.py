"""How a tool is declared."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any, get_type_hints

import mcp_types

from mcpapi.calls.arguments import Arguments, InWorkspace, Schema, flat_schema
from mcpapi.calls.call import Call, Result, Wait
from policies.rules.permissions import Permission

Handler = Callable[[Call, Any], Result | Wait]


class Effect(Enum):
    """What a call can do to the owner's machine, as MCP's hints: read-only, destructive, open world."""

    READS = (True, False, False)
    READS_FORGE = (True, False, True)
    ADDS = (False, False, False)
    CHANGES = (False, True, False)
    RUNS = (False, True, True)


@dataclass(frozen=True)
class Tool:
    title: str
    permission: Permission | None
    effect: Effect
    handler: Handler

    @property
    def name(self) -> str:
        return self.handler.__name__.removesuffix("_")

    @cached_property
    def arguments(self) -> type[Arguments]:
        model: type[Arguments] = get_type_hints(self.handler)["arguments"]
        return model

    @property
    def needs_workspace(self) -> bool:
        return issubclass(self.arguments, InWorkspace)

    @cached_property
    def schema(self) -> Schema:
        return flat_schema(self.arguments)

    @cached_property
    def listing(self) -> mcp_types.Tool:
        read_only, destructive, open_world = self.effect.value
        hints = mcp_types.ToolAnnotations(
            read_only_hint=read_only, destructive_hint=destructive, open_world_hint=open_world
        )
        description = " ".join((inspect.getdoc(self.handler) or "").split())
        return mcp_types.Tool(
            name=self.name, title=self.title, description=description, input_schema=self.schema, annotations=hints
        )


def tool(title: str, permission: Permission | None, effect: Effect = Effect.READS) -> Callable[[Handler], Tool]:
    """The handler's name and docstring are the tool's, and the type of its `arguments` gives the schema."""
    return lambda handler: Tool(title, permission, effect, handler)
