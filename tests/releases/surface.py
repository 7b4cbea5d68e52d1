"""The names that programs are written against, as a flat set of promises."""

import hashlib
import re
from pathlib import Path

from mcpapi.catalog import TOOLS
from mcpapi.prompts import PROMPTS
from tests.reference import leaf_commands

CLONE = Path(__file__).parents[2]


def surface():
    promises = {f"prompt {name}": "offered" for name in PROMPTS}
    promises |= {f"prompt {name} {each}": "optional" for name in PROMPTS for each in PROMPTS[name].argument_names}
    for name, tool in TOOLS.items():
        promises |= {f"tool {name}": str(tool.permission), **dict(_arguments(f"tool {name}", tool.schema))}
    for name, command in leaf_commands().items():
        promises |= {f"command {name}": "offered", **dict(_options(f"command {name}", command.params))}
    settings = re.findall(r"^\| `(REPOMCP_\w+)`", (CLONE / "docs/commands.md").read_text(), re.MULTILINE)
    promises |= {f"setting {name}": "offered" for name in settings}
    migrations = sorted(CLONE.glob("*/migrations/0*.py"))
    return promises | {
        f"migration {path.relative_to(CLONE)}": hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        for path in migrations
    }


def broken(then, now):
    """Adding, making optional and widening a range break nothing. A new required argument does."""

    def kept(name, old):
        if name.endswith(("maximum", "maxItems")):
            return now.get(name, old) >= old
        if name.endswith(("minimum", "minItems")):
            return now.get(name, old) <= old
        return now.get(name) == old or (old, now.get(name)) == ("required", "optional")

    demands = [name for name in now.keys() - then.keys() if now[name] == "required" and name.rpartition(" ")[0] in then]
    return [*(name for name, old in then.items() if not kept(name, old)), *demands]


def _arguments(owner, schema):
    for key, each in schema.get("properties", {}).items():
        yield (name := f"{owner} {key}"), "required" if key in schema.get("required", ()) else "optional"
        facts = ("type", "default", "minimum", "maximum", "minItems", "maxItems")
        yield from ((f"{name} {fact}", each[fact]) for fact in facts if fact in each)
        yield from ((f"{name} ={value}", "offered") for value in each.get("enum", ()))
        yield from _arguments(name, each.get("items", {}))


def _options(owner, parameters):
    places = iter(range(1, 99))
    for each in parameters:
        for spelling in each.opts if each.param_type_name == "option" else [f"#{next(places)}"]:
            yield (name := f"{owner} {spelling}"), "required" if each.required else "optional"
            yield f"{name} takes", "nothing" if getattr(each, "is_flag", False) else "a value"
            yield from ((f"{name} ={value}", "offered") for value in getattr(each.type, "choices", ()))
