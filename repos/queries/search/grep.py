"""Searches a checkout, file by file in path order."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, filterfalse, islice

from repos.checkout import Checkout
from repos.checkout.document import Document
from repos.index.requirements import requirement
from repos.index.view import view_of
from repos.queries.search.globs import Glob
from repos.queries.search.pattern import Match, Pattern
from repos.queries.search.ripgrep import files_that_may_match
from repos.system.handles import FileTooLarge

# Reading this many files here costs less than starting ripgrep.
_FEW_FILES = 32
_MANY_FILES = 300


@dataclass(frozen=True)
class FileMatches:
    document: Document
    matches: Iterator[Match]


@dataclass(frozen=True)
class TooLargeToSearch:
    path: str


@dataclass(frozen=True)
class OutOfTime:
    next_path: str


Finding = FileMatches | TooLargeToSearch | OutOfTime


def grep(
    checkout: Checkout,
    pattern: Pattern,
    *,
    glob: Glob | None,
    start: str,
    deadline: float,
    skip: Callable[[str], bool] | None = None,
) -> Iterator[Finding]:
    """`start` is the first path to look at."""
    candidates = _candidates(checkout, pattern, glob, start)
    for number, path in enumerate(filterfalse(skip, candidates) if skip else candidates):
        if number and time.monotonic() > deadline:
            yield OutOfTime(path)
            return
        try:
            data = checkout.read_listed_bytes(path)
        except FileTooLarge:
            yield TooLargeToSearch(path)
        except OSError:
            continue
        else:
            if pattern.may_match(data) and (document := checkout.document(path, data)).is_text:
                matches = pattern.matches(document)
                if first := next(matches, None):
                    yield FileMatches(document, chain([first], matches))


def _candidates(checkout: Checkout, pattern: Pattern, glob: Glob | None, start: str) -> Iterator[str]:
    every = (path for path in (glob.select(checkout) if glob else checkout.paths()) if path >= start)
    narrowed = _from_index(checkout, pattern)
    if narrowed is None:
        # A common pattern fills its page from the first files, before ripgrep would have started.
        yield from islice(every, _FEW_FILES)
        if (start := next(every, "")) and (narrowed := _from_ripgrep(checkout, pattern, glob)) is None:
            yield from chain([start], every)
    if narrowed is not None:
        listing = checkout.listing
        listed = sorted(path for path in narrowed | listing.oversized if path >= start and path in listing.versions)
        yield from checkout.visible(filter(glob.matches, listed) if glob else listed)


def _from_index(checkout: Checkout, pattern: Pattern) -> set[str] | None:
    if pattern.tree is None or (needed := requirement(pattern.tree)) is None:
        return None
    view = view_of(checkout)
    # Beyond that, ripgrep reads the unindexed files faster than we do.
    return view.may_hold(needed) if checkout.commit or len(view.unknown) <= _MANY_FILES else None


def _from_ripgrep(checkout: Checkout, pattern: Pattern, glob: Glob | None) -> set[str] | None:
    if checkout.commit or pattern.loose is None:
        return None
    folder = (glob.folder if glob else "") or checkout.scope
    return files_that_may_match(checkout.root, folder, checkout.listing, pattern.loose)
