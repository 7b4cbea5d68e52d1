"""A release's public interface, as a flat dictionary of promises.

A key names one thing that programs rely on, such as "tool grep limit maximum". Its value is a limit, a default,
a hash, "required", "optional", or "offered" for something that only has to exist.
"""

import hashlib
import json
from pathlib import Path

from mcpapi.catalog import TOOLS
from mcpapi.transport.prompts import PROMPTS
from tests.reference import leaf_commands
from tests.releases.environment import setting_promises
from tests.releases.names import name_promises
from tests.releases.routes import route_promises

CLONE = Path(__file__).parents[2]
_UPPER_LIMITS = ("maximum", "maxItems", "maxLength")
_LOWER_LIMITS = ("minimum", "minItems")
_LIMITS = (*_UPPER_LIMITS, *_LOWER_LIMITS)


def surface():
    """Returns the promises of the current code. It starts a server and a worker on the current state folder."""
    return {
        **dict(_prompt_promises()),
        **dict(_tool_promises()),
        **dict(_command_promises()),
        **dict(_migration_promises()),
        **dict(setting_promises()),
        **dict(name_promises()),
        **dict(route_promises()),
    }


def saved_surface(release):
    """Returns the promises in a release's folder. A saved file is never edited, so additions have their own file."""
    promises = {}
    for path in sorted(release.glob("surface*.json")):
        promises |= json.loads(path.read_text())
    return promises


def broken_promises(released, current):
    """Returns the keys of the changes that would break a program written against `released`.

    Adding something, making it optional and widening a range break nothing. A new limit or required argument does.
    """
    changed = [key for key, value in released.items() if not _is_kept(key, value, current)]
    added = sorted(current.keys() - released.keys())
    return changed + [key for key in added if _is_new_restriction(key, current[key], released)]


def _is_kept(key, released_value, current):
    if key.endswith(_UPPER_LIMITS):
        return key not in current or current[key] >= released_value
    if key.endswith(_LOWER_LIMITS):
        return key not in current or current[key] <= released_value
    if released_value == "required":
        return current.get(key) in ("required", "optional")
    return current.get(key) == released_value


def _is_new_restriction(key, value, released):
    parent_key, _, _ = key.rpartition(" ")
    return parent_key in released and (value == "required" or key.endswith(_LIMITS))


def _prompt_promises():
    for name, prompt in PROMPTS.items():
        yield f"prompt {name}", "offered"
        for argument in prompt.argument_names:
            yield f"prompt {name} {argument}", "optional"


def _tool_promises():
    for name, tool in TOOLS.items():
        yield f"tool {name}", str(tool.permission)
        yield from _argument_promises(f"tool {name}", tool.schema)
        # The published schema leaves length limits out, so these come from the model that validates the arguments.
        for argument, schema in tool.arguments.model_json_schema()["properties"].items():
            non_null_schema = schema.get("anyOf", [schema])[0]
            if max_length := non_null_schema.get("maxLength"):
                yield f"tool {name} {argument} maxLength", max_length


def _argument_promises(parent_key, parent_schema):
    required = parent_schema.get("required", ())
    for argument, schema in parent_schema.get("properties", {}).items():
        key = f"{parent_key} {argument}"
        yield key, "required" if argument in required else "optional"
        for keyword in ("type", "default", *_LIMITS):
            if keyword in schema:
                yield f"{key} {keyword}", schema[keyword]
        for choice in schema.get("enum", ()):
            yield f"{key} ={choice}", "offered"
        yield from _argument_promises(key, schema.get("items", {}))


def _command_promises():
    for name, command in leaf_commands().items():
        yield f"command {name}", "offered"
        position = 0
        for parameter in command.params:
            if parameter.param_type_name == "option":
                labels = parameter.opts
            else:
                position += 1
                labels = [f"#{position}"]
            for label in labels:
                yield from _parameter_promises(f"command {name} {label}", parameter)


def _parameter_promises(key, parameter):
    yield key, "required" if parameter.required else "optional"
    yield f"{key} takes", "nothing" if getattr(parameter, "is_flag", False) else "a value"
    if parameter.default:
        yield f"{key} default", str(parameter.default)
    for choice in getattr(parameter.type, "choices", ()):
        yield f"{key} ={choice}", "offered"


def _migration_promises():
    for path in CLONE.glob("*/migrations/0*.py"):
        yield f"migration {path.relative_to(CLONE)}", hashlib.sha256(path.read_bytes()).hexdigest()[:16]
