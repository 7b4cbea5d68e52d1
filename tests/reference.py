"""Writes the generated parts of the manual, from the tool catalog and the commands themselves."""

import os
from pathlib import Path

import django

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- Generated from here on. -->\n"


def leaf_commands():
    import typer.main

    from repomcp_site.cli.app import app

    def walk(name, command):
        children = getattr(command, "commands", {})
        yield from [(name, command)] if name and (not children or command.invoke_without_command) else []
        for child_name, child in children.items():
            yield from walk(f"{name} {child_name}".strip(), child)

    return dict(walk("", typer.main.get_command(app)))


def commands_page():
    rows = ["", "| Command | Does |", "|---|---|"]
    for name, command in leaf_commands().items():
        shown = [each for each in command.params if each.name != "as_json" and not getattr(each, "hidden", False)]
        words = [_usage(each) for each in shown]
        words = [
            word if each.required or word.startswith("[") else f"[{word}]"
            for word, each in zip(words, shown, strict=True)
        ]
        usage = " ".join([name, *words]).replace("|", "\\|")
        rows.append(f"| `{usage}` | {' '.join(command.help.split())} |")
    return "\n".join(rows) + "\n"


def _usage(parameter):
    value = "|".join(getattr(parameter.type, "choices", ())) or parameter.metavar or parameter.name.upper()
    if parameter.param_type_name != "option":
        return value
    return parameter.opts[0] if parameter.is_flag else f"{parameter.opts[0]} {value}"


def tools_page():
    from mcpapi.catalog import TOOLS

    parts = []
    for tool in TOOLS.values():
        needs = [f"`{tool.permission}`"] * bool(tool.permission) + ["*workspace*"] * tool.needs_workspace
        parts += [f"\n## {tool.name}\n\n{tool.listing.description}" + f" ({', '.join(needs)})" * bool(needs) + "\n"]
        if rows := list(_argument_rows(tool.schema)):
            parts += ["\n| Argument | Type | |\n|---|---|---|\n", *rows]
    return "".join(parts)


def _argument_rows(schema, prefix=""):
    for name, each in schema["properties"].items():
        if name != "workspace_token":
            kind = ", ".join(f"`{value}`" for value in each["enum"]) if "enum" in each else each["type"]
            most = each.get("maximum", each.get("maxItems"))
            notes = [
                each.get("description"),
                each.get("minimum", 0) > 1 and f"At least {each['minimum']}.",
                most and f"At most {most:,.0f}.",
                "default" in each and f"Default {str(each['default']).lower()}.",
            ]
            yield f"| `{prefix}{name}{'' if name in schema.get('required', ()) else '?'}` | {kind} | {' '.join(filter(None, notes))} |\n"
            yield from _argument_rows(each["items"], f"{name}[].") if "properties" in each.get("items", ()) else ()


def current_pages():
    pages = {DOCS / "commands.md": commands_page(), DOCS / "tools.md": tools_page()}
    return {path: path.read_text().partition(MARK)[0] + MARK + generated for path, generated in pages.items()}


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    for page, text in current_pages().items():
        page.write_text(text)
