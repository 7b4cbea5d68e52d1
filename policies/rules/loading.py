"""Reads a policy as people save it, and says where it is wrong."""

import difflib
import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from policies.base.text import one_line, quoted
from policies.refusal import Code, Refusal
from policies.rules import document
from policies.rules.document import ExactLists, PolicyDocument
from policies.rules.presets import TEMPLATES

MAX_POLICY_BYTES = 4 * document.MIB
_KEYS = sorted({key for part in document.Part.__subclasses__() for key in part.model_fields})


def load_policy(template_or_file: str) -> PolicyDocument:
    if template_or_file in TEMPLATES:
        return TEMPLATES[template_or_file]
    try:
        with Path(template_or_file).expanduser().open("rb") as file:
            return parse_policy(file.read(MAX_POLICY_BYTES + 1))
    except OSError as error:
        raise Refusal(
            Code.NOT_FOUND,
            f"Can't read the policy {quoted(template_or_file)} ({error.strerror}). "
            f"Give {', '.join(TEMPLATES)} or the path of a JSON file.",
        ) from error


def parse_policy(source: str | bytes) -> PolicyDocument:
    if len(source) > MAX_POLICY_BYTES:
        raise _invalid("it is larger than 4 MiB")
    data = _parse_json(source)
    if not isinstance(data, dict):
        raise _invalid('it must be a JSON object, such as {"version": 2, "read": {"include": ["**"]}}')
    try:
        if data.get("version", 1) == 1 and "files" in data:
            return ExactLists.model_validate({key: data[key] for key in data if key != "version"}).upgraded()
        return PolicyDocument.model_validate(data)
    except ValidationError as error:
        raise _invalid("; ".join(map(_describe, error.errors()[:5]))) from error


def _parse_json(source: str | bytes) -> Any:
    try:
        # Given bytes, json.loads recognises UTF-8, UTF-16 and their byte order marks.
        return json.loads(source.lstrip("\ufeff") if isinstance(source, str) else source, object_pairs_hook=_no_repeats)
    except json.JSONDecodeError as error:
        raise _invalid(_describe_syntax(error)) from error
    except UnicodeDecodeError as error:
        raise _invalid("it is not UTF-8 or UTF-16 text; save it as UTF-8") from error
    except (RecursionError, ValueError) as error:
        raise _invalid("a value is too long or nested too deeply") from error


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # JSON keeps the last of two keys, which would silently drop the first list of excludes.
    merged: dict[str, Any] = {}
    for key, value in pairs:
        if key in merged:
            raise _invalid(f"the key {quoted(key)} appears twice in one object; merge the two")
        merged[key] = value
    return merged


def _describe_syntax(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return "it is empty"
    if after.startswith(("//", "/*", "#")):
        return f"line {error.lineno}: JSON has no comments; remove this one"
    if "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("]", "}"))):
        line = error.lineno if after.startswith(",") else before.count("\n") + 1
        return f"line {line}: JSON allows no trailing comma; remove it"
    if after.startswith("```"):
        return f"line {error.lineno}: remove the Markdown fence (```) round the JSON"
    if after.startswith(("'", "\u201c", "\u201d", "\u2018")):
        return f'line {error.lineno}: JSON needs straight double quotes (")'
    return f"line {error.lineno}, column {error.colno}: {error.msg}"


def _describe(error: ErrorDetails) -> str:
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    problem = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        near = difflib.get_close_matches(str(error["loc"][-1]), _KEYS, n=1)
        problem = "unknown key" + (f" (is {near[0]} meant?)" if near and near[0] != error["loc"][-1] else "")
    elif error["type"] == "model_type":
        problem = "must be an object"
    elif error["type"] == "value_error" and isinstance(error["input"], str):
        problem = f"{quoted(error['input'])} {problem}"
    return f"{one_line(place, 100) or 'top level'}: {problem}"


def _invalid(problem: str) -> Refusal:
    return Refusal(Code.INVALID_ARGUMENT, f"The policy is invalid: {problem}.")
