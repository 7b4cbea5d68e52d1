"""Measures indexing and search on the Linux source tree, against ripgrep and Git."""

import subprocess
from functools import partial
from pathlib import Path

from tests.benchmarks.measuring import LeanAgent, medians, memory_mb, program, timed
from tests.support.checkouts import Repo
from tests.support.servers import cli, serving

RARE_PATTERNS = ("ext4_mb_regular_allocator", "Out of memory and no killable processes", r"tcp_v[46]_syn_recv_sock\(")
# This has no literal text, so the index can't rule any file out.
UNINDEXABLE_PATTERN = r"[g-z]{9}\d{5}[A-Z]{3}"


def measure(report, folder, options):
    root = options.linux or unpack_debian_source(folder)
    if root is None:
        report.leave_out("linux", "install Debian's linux-source, or give --linux")
        return
    name = cli("repo", "add", root)["name"]
    [scan_s] = medians([program("rg", "-j1", RARE_PATTERNS[0], ".", cwd=root)], 3)
    with serving() as server:
        _measure_index(report, root, name, scan_s)
        space = LeanAgent(server.url).open(name)
        _measure_grep(report, root, space)
        _measure_listing(report, root, space)
        report.bar("memory of all processes, MB", memory_mb(server), at_most=600)


def _measure_index(report, root, name, scan_s):
    build_s = timed(lambda: cli("repo", "index", name))
    detail = f"[{build_s:.0f} s against {scan_s:.2f} s]"
    report.bar("index built, in rg -j1 searches", build_s / scan_s, at_most=150, detail=detail)
    tree_bytes = sum(path.lstat().st_size for path in root.rglob("*") if ".git" not in path.parts and path.is_file())
    report.bar("index size, % of the tree", 100 * cli("repo", "index", name)["bytes"] / tree_bytes, at_most=30)


def _measure_grep(report, root, space):
    for pattern in RARE_PATTERNS:
        grep = partial(space.grep, pattern=pattern)
        assert grep().files
        report.ratio(f"grep {pattern}, times faster than rg", grep, program("rg", pattern, ".", cwd=root), 5, faster=25)
    grep = partial(space.grep, pattern=UNINDEXABLE_PATTERN)
    rg = program("rg", UNINDEXABLE_PATTERN, ".", cwd=root)
    report.ratio("grep with nothing to narrow by, times rg", grep, rg, 5, at_most=1.3)


def _measure_listing(report, root, space):
    for pattern in ("**/*usb*.h", "*.rs"):
        rg = program("rg", "--files", "-g", pattern, cwd=root)
        report.ratio(f"glob {pattern}, times faster than rg", partial(space.glob, pattern=pattern), rg, 7, faster=5)
    git_status = program("git", "status", cwd=root)
    report.ratio("git_status unchanged, times faster than git status", space.git_status, git_status, 7, faster=5)


def unpack_debian_source(folder):
    """Returns the path of a new repository with Debian's linux-source in it, or None if that is not installed."""
    for archive in Path("/usr/src").glob("linux-source-*.tar.xz"):
        repo = Repo.create(folder / "linux")
        subprocess.run(["tar", "xf", archive, "-C", repo.path, "--strip-components=1"], check=True)
        # Debian's .gitignore ignores everything at the top level.
        repo.write({".gitignore": (repo / ".gitignore").read_text().replace("\n/*\n", "\n")})
        repo.git("add", "-Af")
        repo.commit()
        return repo.path
    return None
