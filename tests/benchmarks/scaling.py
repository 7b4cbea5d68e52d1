"""How the index's build time and size grow with ten times the files."""

from pathlib import Path
from string import ascii_lowercase

import django

from tests.benchmarks.measuring import timed
from tests.support.checkouts import Repo
from tests.support.servers import cli


def measure(report, folder, options):
    small_s, small_bytes = _build_index(folder, copies=2)
    large_s, large_bytes = _build_index(folder, copies=20)
    detail = f"[{large_s:.1f} s against {small_s:.1f} s]"
    report.bar("ten times the files, times the build time", large_s / small_s, at_most=12, detail=detail)
    report.bar("ten times the files, times the size", large_bytes / small_bytes, at_most=12)


def _build_index(folder, copies):
    """Indexes this many copies of django.db, and returns the seconds taken and the index's size in bytes."""
    package = Path(django.__file__).parent
    sources = {str(path.relative_to(package)): path.read_text() for path in (package / "db").rglob("*.py")}
    files = {}
    for copy in range(copies):
        for path, text in sources.items():
            # Each copy gets different identifiers, so that the copies don't share their index entries.
            files[f"{copy}/{path}"] = text.replace("_", f"_{ascii_lowercase[copy]}") + f"# {copy}\n"
    name = cli("repo", "add", Repo.create(folder / f"copies{copies}", files).path)["name"]
    seconds = timed(lambda: cli("repo", "index", name))
    return seconds, cli("repo", "index", name)["bytes"]
