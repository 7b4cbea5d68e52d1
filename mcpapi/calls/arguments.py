"""Tool arguments: flat schemas for clients, and a liberal reading of what models send."""

import json
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from policies.base.text import one_line, quoted
from policies.refusal import Code, Refusal

Schema = dict[str, Any]

# Arguments for which an empty string is a value, not a way to leave them out.
_REAL_WHEN_EMPTY = ("new_text", "content")
_KEPT_KEYWORDS = ("type", "description", "enum", "minimum", "maximum", "minItems", "maxItems")
_TOO_MUCH = ("string_too_long", "too_long")

Path = Annotated[str, Field(max_length=4096)]
Name = Annotated[str, Field(min_length=1, max_length=1000)]
RequestId = Annotated[str, Field(min_length=1, max_length=200, description="Any new id. A retry repeats it.")]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class InWorkspace(Arguments):
    workspace_token: str


A = TypeVar("A", bound=Arguments)


def flat_schema(model: type[Arguments]) -> Schema:
    schema = model.model_json_schema()
    return _flatten({**schema, "description": None}, schema.get("$defs", {}))


def parse_arguments(model: type[A], schema: Schema, given: dict[str, Any]) -> A:
    try:
        return model.model_validate(_tidy(given, schema))
    except ValidationError as invalid:
        errors = invalid.errors(include_input=False)[:3]
        problems = "; ".join(f"{'.'.join(map(str, error['loc']))}: {error['msg']}" for error in errors)
        code = Code.TOO_LARGE if errors[0]["type"] in _TOO_MUCH else Code.INVALID_ARGUMENT
        raise Refusal(code, f"{one_line(problems, 400)}. Correct that and call again.") from None


def _flatten(schema: Schema, definitions: Schema) -> Schema:
    if "anyOf" in schema:
        schema = {**next(option for option in schema["anyOf"] if option.get("type") != "null"), **schema}
    if "$ref" in schema:
        schema = {**definitions[schema["$ref"].rpartition("/")[2]], "description": None, **schema}
    flat = {key: schema[key] for key in _KEPT_KEYWORDS if schema.get(key) is not None}
    if schema.get("default"):
        flat["default"] = schema["default"]
    if "items" in schema:
        flat["items"] = _flatten(schema["items"], definitions)
    if flat["type"] == "object":
        flat["properties"] = {name: _flatten(each, definitions) for name, each in schema["properties"].items()}
        flat |= {"required": schema["required"]} if "required" in schema else {}
    return flat


def _tidy(value: Any, schema: Schema) -> Any:
    kind = schema["type"]
    if isinstance(value, str):
        if not value.isascii() and not _is_unicode(value):
            raise Refusal(Code.INVALID_ARGUMENT, "An argument holds half of a surrogate pair. Send whole characters.")
        if kind in ("array", "object"):
            value = _decoded(value, kind)
    if kind == "array" and isinstance(value, list):
        return [_tidy(item, schema["items"]) for item in value[: schema.get("maxItems", 1000) + 1]]
    if kind == "object" and isinstance(value, dict):
        return _tidy_object(value, schema)
    return value


def _tidy_object(given: dict[str, Any], schema: Schema) -> dict[str, Any]:
    known, required = schema["properties"], schema.get("required", ())
    if unknown := [name for name in given if name not in known]:
        valid = ", ".join(known) or "none"
        raise Refusal(Code.INVALID_ARGUMENT, f"There is no argument {quoted(unknown[0])}. The valid ones: {valid}.")
    return {
        name: _tidy(value, known[name])
        for name, value in given.items()
        if value is not None and (value != "" or name in required or name in _REAL_WHEN_EMPTY)
    }


def _decoded(text: str, kind: str) -> Any:
    try:
        decoded = json.loads(text)
    except (ValueError, RecursionError):
        decoded = None
    return decoded if isinstance(decoded, list | dict) or kind == "object" else [text]


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
