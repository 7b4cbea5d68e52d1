"""Ten times the files: one copy of a real package against ten, each made different."""

from pathlib import Path

import django

from tests.benchmarks.measuring import timed
from tests.support.checkouts import Repo
from tests.support.servers import cli


def measure(report, folder, options):
    package = Path(django.__file__).parent
    sources = {str(path.relative_to(package)): path.read_text() for path in (package / "db").rglob("*.py")}
    results = []
    for copies in (2, 20):
        files = {
            f"{n}/{name}": text.replace("_", f"_{chr(97 + n)}") + f"# {n}\n"
            for n in range(copies)
            for name, text in sources.items()
        }
        name = cli("repo", "add", Repo.create(folder / f"copies{copies}", files).path)["name"]
        results.append((timed(lambda name=name: cli("repo", "index", name)), cli("repo", "index", name)["bytes"]))
    (small_s, small_bytes), (large_s, large_bytes) = results
    report.bar(
        "ten times the files, times the build time",
        large_s / small_s,
        at_most=12,
        detail=f"[{large_s:.1f} s against {small_s:.1f} s]",
    )
    report.bar("ten times the files, times the size", large_bytes / small_bytes, at_most=12)
