"""Finds definitions across a checkout."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from repos.checkout import Checkout
from repos.index.view import View
from repos.parsing.file_roles import role_of
from repos.parsing.languages import language_of
from repos.parsing.names import as_word, split_name
from repos.parsing.outline import CALLABLE, Symbol, bare
from repos.queries.search.globs import Glob
from repos.queries.search.grep import FileMatches, grep
from repos.queries.search.pattern import compile_pattern

_WEAK_KINDS = ("declaration", "impl")
# After this long, parsing stops if the likely files have given an answer.
_PATIENCE_S = 3

Files = list[tuple[str, list[Symbol]]]


@dataclass
class Found:
    """Best first. `unparsed` counts the files that hold the name and that there was no time to parse."""

    files: Files
    unparsed: int = 0


def definitions(checkout: Checkout, view: View, given: str, *, glob: Glob | None, part: bool, deadline: float) -> Found:
    """With `part`, any name that holds the given one, in any case."""
    owners, written = split_name(given)
    name = bare(written)
    indexed = sorted(
        checkout.visible(path for path in view.defining(name, part=part) if not glob or glob.matches(path))
    )
    others = [] if view.all_parsed else _unparsed_holders(checkout, view, name, glob, part, deadline)
    found, began, holders = Found([]), time.monotonic(), list[tuple[str, list[Symbol]]]()
    for number, path in enumerate([*indexed, *others]):
        now = time.monotonic()
        if now > deadline or (number >= len(indexed) and found.files and now - began > _PATIENCE_S):
            found.unparsed = len(indexed) + len(others) - number
            break
        try:
            symbols = view.structure(checkout, path).symbols
        except OSError:
            continue
        named = (each for each in symbols if (name.lower() in each.name.lower() if part else bare(each.name) == name))
        holders.append((path, list(named)))
        if matching := [each for each in holders[-1][1] if _is_owned_by(each, path, owners)]:
            found.files.append((path, matching))
    if not found.files and not part:
        # A package or namespace need not show in the path, and may export what another module defines.
        loose = ((path, [each for each in named if _may_be_exported(each, owners)]) for path, named in holders)
        found.files = [(path, named) for path, named in loose if named]
    if not part:
        found.files = _preferring(found.files, lambda each: each.name == written)
        found.files = _preferring(found.files, lambda each: not owners or each.owner.split(".")[-1] == owners[-1])
    found.files.sort(
        key=lambda file: (min(_closeness(each, name) for each in file[1]), role_of(file[0]) != "source", file[0])
    )
    return found


def _preferring(files: Files, fits: Callable[[Symbol], bool]) -> Files:
    return [(path, kept) for path, symbols in files if (kept := list(filter(fits, symbols)))] or files


def _unparsed_holders(
    checkout: Checkout, view: View, name: str, glob: Glob | None, part: bool, deadline: float
) -> list[str]:
    """Those first where the name stands as it would in a definition."""
    pattern = compile_pattern(name if part else as_word(name), part, not part)
    defining = re.compile(
        rf"^(?:\S.*|.*\b(?:def|class|fn|func|function|struct|enum)\s.*)?{re.escape(name)}[^;]*$", re.I
    )
    likely, others = list[str](), list[str]()

    for finding in grep(
        checkout,
        pattern,
        glob=glob,
        start="",
        deadline=deadline,
        skip=lambda path: view.is_parsed(path) or not language_of(path),
    ):
        if isinstance(finding, FileMatches):
            lines = (finding.document.lines[match.line - 1][:300] for match in finding.matches)
            (likely if any(map(defining.match, lines)) else others).append(finding.document.path)
    return [*likely, *others]


def _is_owned_by(symbol: Symbol, path: str, owners: list[str]) -> bool:
    """The qualifiers must come, in order, among its folders, its file's name and the definitions around it."""
    around = iter([*path.rpartition(".")[0].lower().split("/"), *symbol.owner.lower().split(".")])
    return all(owner.lower() in around for owner in owners)


def _may_be_exported(symbol: Symbol, owners: list[str]) -> bool:
    if symbol.owner:
        return owners[-1:] == symbol.owner.split(".")[-1:]
    return symbol.kind not in (*CALLABLE, "constant", "variable") or not any(
        owner[0].isupper() for owner in owners[-1:]
    )


def _closeness(symbol: Symbol, name: str) -> tuple[bool, bool, bool]:
    return symbol.name != name, not symbol.name.lower().startswith(name.lower()), symbol.kind in _WEAK_KINDS
