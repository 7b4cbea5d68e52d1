"""A throw-away copy of what the model may read."""

import os
import shutil
import stat
from collections.abc import Callable, Mapping
from pathlib import Path

from repos.checkout import Checkout
from repos.edits.planning import read_content
from repos.edits.steps import Content
from repos.system.listing import MAX_READ_BYTES


def make_copy(
    checkout: Checkout, target: Path, changed: Mapping[str, Content | None], go_on: Callable[[], bool]
) -> None:
    """`changed` takes the place of what is on the disk. Secrets are masked."""
    (target / checkout.scope).mkdir(parents=True)
    made = {""}
    for path in sorted({*checkout.paths(), *changed}):
        if not go_on():
            return
        try:
            content = changed[path] if path in changed else read_content(checkout.root, path, MAX_READ_BYTES)
        except OSError:
            continue
        if content is not None:
            if (folder := path.rpartition("/")[0]) not in made:
                os.makedirs(f"{target}/{folder}", exist_ok=True)
                made.add(folder)
            mode = 0o644 if content.mode is None else content.mode & 0o777
            with open(os.open(f"{target}/{path}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(checkout.document(path, content.data).masked_bytes())


def remove_tree(folder: Path) -> None:
    """Also where a job took our permissions away."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        folder.chmod(stat.S_IRWXU)
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                if not os.path.islink(path):
                    os.chmod(path, stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)
