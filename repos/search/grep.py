"""Searches a checkout, file by file in path order."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from repos.checkout import Checkout
from repos.document import Document
from repos.fs.handles import FileTooLarge
from repos.search.globs import Glob
from repos.search.pattern import Match, Pattern
from repos.search.ripgrep import files_that_may_match

# Reading this many files here costs less than starting ripgrep.
_FEW_FILES = 64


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


def grep(checkout: Checkout, pattern: Pattern, *, glob: Glob | None, start: str, deadline: float) -> Iterator[Finding]:
    """`start` is the first path to look at."""
    for number, path in enumerate(_candidates(checkout, pattern, glob, start)):
        if number and time.monotonic() > deadline:
            yield OutOfTime(path)
            return
        try:
            data = checkout.listed_bytes(path)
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
    first = list(islice(every, _FEW_FILES + 1))
    narrowed = _narrow(checkout, pattern, glob) if len(first) > _FEW_FILES else None
    if narrowed is None:
        return chain(first, every)
    listing = checkout.listing
    listed = sorted(path for path in narrowed | listing.oversized if path >= start and path in listing.versions)
    return checkout.visible(filter(glob.matches, listed) if glob else listed)


def _narrow(checkout: Checkout, pattern: Pattern, glob: Glob | None) -> set[str] | None:
    if checkout.commit or pattern.loose is None:
        return None
    folder = (glob.folder if glob else "") or checkout.scope
    return files_that_may_match(checkout.root, folder, checkout.listing, pattern.loose)
