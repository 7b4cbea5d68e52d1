"""The definitions in one file."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import tree_sitter

from policies.rules.document import MIB
from repos.parsing.languages import Language

# Larger files are generated, and parsing one would hold up other calls.
MAX_PARSED_CHARS = MIB
CALLABLE = ("function", "method")

_GENERICS = re.compile(r"<[^<>]*>|\[[^\[\]]*\]")
# Inside a function these are its own variables.
_LOCALS = ("variable", "declaration", "field")
_OWNS_METHODS = ("class", "struct", "impl", "trait", "interface", "enum", "record")


class Symbol(NamedTuple):
    """`line` is where its name stands, `first` and `last` its extent, and `owner` the names around it."""

    name: str
    kind: str
    line: int
    first: int
    last: int
    owner: str

    @property
    def qualified(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name


def without_sigil(name: str) -> str:
    """Without a mark that one may or may not write: #private, $property."""
    return name.lstrip("#$") or name


def outline(language: Language | None, text: str) -> list[Symbol]:
    if language is None or len(text) > MAX_PARSED_CHARS:
        return []
    return symbols_in(language, language.parse(text.encode()))


def symbols_in(language: Language, tree: tree_sitter.Tree) -> list[Symbol]:
    found: dict[int, tuple[tree_sitter.Node, tree_sitter.Node, str, str]] = {}
    for _, captures in tree_sitter.QueryCursor(language.query).matches(tree.root_node):
        name, receivers = _declared(captures.pop("name")[0]), captures.pop("owner", ())
        [(kind, [node, *_])] = captures.items()
        # A function that is assigned to a variable matches twice.
        if kind != "variable" or name.start_byte not in found:
            found[name.start_byte] = (node, name, kind, _plain_name(receivers[0]) if receivers else "")
    symbols: list[Symbol] = []
    around: list[tuple[int, Symbol]] = []
    for node, name, kind, receiver in sorted(found.values(), key=lambda each: (each[0].start_byte, -each[0].end_byte)):
        last = _last_node(node)
        while around and (around[-1][0] < last.end_byte or around[-1][1].kind in ("variable", "field", "constant")):
            around.pop()
        outer = around[-1][1] if around else None
        scope, _, own = _plain_name(name).rpartition(".")
        if own and not (outer and outer.kind in CALLABLE and kind in _LOCALS):
            if outer and outer.kind in _OWNS_METHODS:
                kind = {"function": "method", "variable": "field"}.get(kind, kind)
            owner = ".".join(filter(None, (outer and outer.qualified, receiver, scope)))
            rows = (name.start_point[0] + 1, node.start_point[0] + 1, last.end_point[0] + (last.end_point[1] > 0))
            symbols.append(Symbol(own[:200], "method" if scope and kind == "function" else kind, *rows, owner[-300:]))
            around.append((last.end_byte, symbols[-1]))
    return symbols


def enclosing(symbols: Sequence[Symbol], line: int) -> Symbol | None:
    """The innermost function at a line, or else the innermost definition of any kind."""
    around = [symbol for symbol in symbols if symbol.first <= line <= symbol.last]
    return next((symbol for symbol in reversed(around) if symbol.kind in CALLABLE), around[-1] if around else None)


def _last_node(node: tree_sitter.Node) -> tree_sitter.Node:
    """A namespace that is a statement, as in C# and PHP, reaches to the next one."""
    last = node
    if "namespace" in node.type and node.child_by_field_name("body") is None:
        while (following := last.next_sibling) and following.type != node.type:
            last = following
    return last


def _declared(node: tree_sitter.Node) -> tree_sitter.Node:
    """The name may lie inside C's declarators, Rust's references or JavaScript's brackets."""
    while node.type.endswith(("declarator", "reference_type", "computed_property_name")) and node.named_child_count:
        node = node.child_by_field_name("declarator") or node.named_children[-1]
    return node


def _plain_name(node: tree_sitter.Node) -> str:
    text = (node.text or b"")[:400].decode(errors="replace")
    if text.isidentifier():
        return text
    while "operator" not in text and _GENERICS.search(text):
        text = _GENERICS.sub("", text)
    return "".join(text.replace("::", ".").replace("\\", ".").strip("*&\"': ").split())
