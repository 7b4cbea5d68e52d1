"""Brings an index up to date with a checkout."""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, astuple

from policies.refusal import Code, Refusal
from policies.rules.document import MIB
from repos.checkout import Checkout
from repos.index.builder import IndexBuildSpec, build, language_key
from repos.index.reader import Unreadable, store_of
from repos.index.store import Progress, Store
from repos.index.view import View, view_of
from repos.system.signature import TOO_RECENT

# Beyond this much source, parsing it all would take minutes, so each file is parsed when a call needs it.
MAX_EAGERLY_PARSED_BYTES = 150 * MIB
# Fewer files are added in this process. More would hold up its calls.
_OWN_PROCESS_FROM = 20
_LARGE_BATCH = 300
# Old contents stay, for other branches, until they outnumber the live ones by this much.
_MAX_DEAD = 20_000


def update_index(checkout: Checkout, *, patience_s: float = 0, watch: Callable[[Progress], None] | None = None) -> bool:
    """False if another process is at it."""
    store = store_of(checkout.tree.location)
    if store.progress().ready and not _wanted(view_of(checkout)):
        return True
    with store.writing(patience_s) as ours:
        if ours:
            try:
                _update(store, checkout, watch)
            except (sqlite3.DatabaseError, Unreadable):
                store.discard()
                _update(store, checkout, watch)
        return ours


def check_integrity(checkout: Checkout) -> None:
    """Throws a damaged index away now, instead of when a query meets the damage."""
    store = store_of(checkout.tree.location)
    if database := store.progress().database:
        # On a connection of its own, so that no call waits for it.
        with suppress(sqlite3.DatabaseError), closing(store.connect(database)) as connection:
            if connection.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]:
                return
        store.discard(database)


def _wanted(view: View) -> list[str]:
    given_up: set[str] = view.derived.setdefault("unreadable", set())
    return [path for path in view.unknown if view.listing.versions[path] != TOO_RECENT and path not in given_up]


def _update(store: Store, checkout: Checkout, watch: Callable[[Progress], None] | None) -> None:
    view = view_of(checkout)
    if not store.progress().database or len(view.reader.lengths) > 2 * len(view.listing.versions) + _MAX_DEAD:
        store.create()
        view = view_of(checkout)
    paths, versions = _wanted(view), view.listing.versions
    if len(paths) > _LARGE_BATCH and not checkout.commit:
        store.report(ready=False, done=0, total=len(paths))
    order = IndexBuildSpec(
        folder=str(store.folder),
        location=list(astuple(checkout.tree.location)),
        paths=paths,
        blobs=[str(versions[path]) for path in paths] if checkout.commit else [],
        gone=[] if checkout.commit else sorted(view.contents.keys() - versions.keys()),
        parse=len(paths) < _OWN_PROCESS_FROM or (not view.reader.unparsed and _is_modest(checkout, paths)),
    )
    if len(paths) < _OWN_PROCESS_FROM:
        build(order)
    else:
        _build_in_own_process(store, order, watch)
    store.report(ready=True)
    # What could not be read is not tried again until something changes.
    after = view_of(checkout)
    after.derived["unreadable"] = set(paths)


def _is_modest(checkout: Checkout, paths: list[str]) -> bool:
    room = MAX_EAGERLY_PARSED_BYTES
    for path in filter(language_key, paths):
        with suppress(OSError):
            room -= min(os.lstat(f"{checkout.root}/{path}").st_size, MIB)
        if room < 0:
            return False
    return True


def _build_in_own_process(store: Store, order: IndexBuildSpec, watch: Callable[[Progress], None] | None) -> None:
    with tempfile.TemporaryFile(dir=store.folder) as orders, tempfile.TemporaryFile(dir=store.folder) as said:
        orders.write(json.dumps(asdict(order)).encode())
        orders.seek(0)
        command = [sys.executable, "-P", "-m", build.__module__]
        with subprocess.Popen(command, stdin=orders, stdout=said, stderr=said, cwd=store.folder) as process:
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(1)
                if watch:
                    watch(store.progress())
        said.seek(0)
        errors = said.read()
    if process.returncode and not store.progress().database:
        raise Unreadable
    if process.returncode:
        reason = errors.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise Refusal(Code.UNAVAILABLE, f"The index could not be built ({reason}). Searches work without it.")
