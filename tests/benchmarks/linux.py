"""On the Linux source."""

import subprocess
from pathlib import Path

from tests.benchmarks.measuring import LeanAgent, medians, memory_mb, program, timed
from tests.support.checkouts import Repo
from tests.support.servers import cli, serving

RARE = ("ext4_mb_regular_allocator", "Out of memory and no killable processes", r"tcp_v[46]_syn_recv_sock\(")
NOTHING_TO_NARROW_BY = r"[g-z]{9}\d{5}[A-Z]{3}"


def measure(report, folder, options):
    if (root := options.linux or _unpacked(folder)) is None:
        report.leave_out("linux", "install Debian's linux-source, or give --linux")
        return
    name = cli("repo", "add", root)["name"]
    [scan] = medians([program("rg", "-j1", RARE[0], ".", cwd=root)], 3)
    with serving() as server:
        built = timed(lambda: cli("repo", "index", name))
        report.bar(
            "index built, in rg -j1 searches", built / scan, at_most=150, detail=f"[{built:.0f} s against {scan:.2f} s]"
        )
        tree = sum(path.lstat().st_size for path in root.rglob("*") if ".git" not in path.parts and path.is_file())
        report.bar("index size, % of the tree", 100 * cli("repo", "index", name)["bytes"] / tree, at_most=30)
        space = LeanAgent(server.url).open(name)
        for pattern in RARE:
            assert space.grep(pattern=pattern).files
            report.ratio(
                f"grep {pattern}, times faster than rg",
                lambda p=pattern: space.grep(pattern=p),
                program("rg", pattern, ".", cwd=root),
                5,
                faster=25,
            )
        scan_all = program("rg", NOTHING_TO_NARROW_BY, ".", cwd=root)
        report.ratio(
            "grep with nothing to narrow by, times rg",
            lambda: space.grep(pattern=NOTHING_TO_NARROW_BY),
            scan_all,
            5,
            at_most=1.3,
        )
        for glob in ("**/*usb*.h", "*.rs"):
            report.ratio(
                f"glob {glob}, times faster than rg",
                lambda g=glob: space.glob(pattern=g),
                program("rg", "--files", "-g", glob, cwd=root),
                7,
                faster=5,
            )
        report.ratio(
            "git_status unchanged, times faster than git status",
            space.git_status,
            program("git", "status", cwd=root),
            7,
            faster=5,
        )
        report.bar("memory of all processes, MB", memory_mb(server), at_most=600)


def _unpacked(folder):
    for archive in Path("/usr/src").glob("linux-source-*.tar.xz"):
        repo = Repo.create(folder / "linux")
        subprocess.run(["tar", "xf", archive, "-C", repo.path, "--strip-components=1"], check=True)
        # Debian's copy ignores everything at the top.
        repo.write({".gitignore": (repo / ".gitignore").read_text().replace("\n/*\n", "\n")})
        repo.git("add", "-Af")
        repo.commit()
        return repo.path
    return None
