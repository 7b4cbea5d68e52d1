"""The names that programs are written against, as a flat set of promises."""

import hashlib
import re
from pathlib import Path

from mcpapi.catalog import TOOLS
from mcpapi.transport.prompts import PROMPTS
from tests.reference import leaf_commands

_LIMITS = ("minimum", "maximum", "minItems", "maxItems", "maxLength")
CLONE = Path(__file__).parents[2]


def surface():
    promises = {f"prompt {name}": "offered" for name in PROMPTS}
    promises |= {f"prompt {name} {each}": "optional" for name in PROMPTS for each in PROMPTS[name].argument_names}
    for name, tool in TOOLS.items():
        promises |= {f"tool {name}": str(tool.permission), **dict(_arguments(f"tool {name}", tool.schema))}
        for key, each in tool.arguments.model_json_schema()["properties"].items():
            if length := each.get("anyOf", [each])[0].get("maxLength"):
                promises[f"tool {name} {key} maxLength"] = length
    for name, command in leaf_commands().items():
        promises |= {f"command {name}": "offered", **dict(_options(f"command {name}", command.params))}
    # test_docs holds this list equal to what the code reads.
    settings = re.findall(r"^\| `(REPOMCP_\w+)`", (CLONE / "docs/commands.md").read_text(), re.MULTILINE)
    promises |= {f"setting {name}": "offered" for name in settings}
    migrations = sorted(CLONE.glob("*/migrations/0*.py"))
    return promises | {
        f"migration {path.relative_to(CLONE)}": hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        for path in migrations
    }


def broken(then, now):
    """Adding, making optional and widening a range break nothing. A new limit or required argument does."""

    def kept(name, old):
        if name.endswith(("maximum", "maxItems", "maxLength")):
            return now.get(name, old) >= old
        if name.endswith(("minimum", "minItems")):
            return now.get(name, old) <= old
        return now.get(name) == old or (old, now.get(name)) == ("required", "optional")

    def is_demand(name):
        return (now[name] == "required" or name.endswith(_LIMITS)) and name.rpartition(" ")[0] in then

    return [*(name for name, old in then.items() if not kept(name, old)), *filter(is_demand, now.keys() - then.keys())]


def _arguments(owner, schema):
    for key, each in schema.get("properties", {}).items():
        yield (name := f"{owner} {key}"), "required" if key in schema.get("required", ()) else "optional"
        facts = ("type", "default", *_LIMITS)
        yield from ((f"{name} {fact}", each[fact]) for fact in facts if fact in each)
        yield from ((f"{name} ={value}", "offered") for value in each.get("enum", ()))
        yield from _arguments(name, each.get("items", {}))


def _options(owner, parameters):
    places = iter(range(1, 99))
    for each in parameters:
        for spelling in each.opts if each.param_type_name == "option" else [f"#{next(places)}"]:
            yield (name := f"{owner} {spelling}"), "required" if each.required else "optional"
            yield f"{name} takes", "nothing" if getattr(each, "is_flag", False) else "a value"
            yield from [(f"{name} default", str(each.default))] * bool(each.default)
            yield from ((f"{name} ={value}", "offered") for value in getattr(each.type, "choices", ()))
