"""Says which folders may have changed.

The kernel queues an inotify event before the write that caused it returns, so emptying the queue at the
start of a call sees every earlier save. No other back end promises that; there, nothing is watched.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from policies.base.paths import is_within

# Another machine can write to these without this kernel knowing.
_REMOTE = re.compile(r"nfs|cifs|smb|9p|v9fs|fuse|virtiofs|vboxsf|prl_fs|afs|ceph|drvfs|lustre|gfs|ocfs")


class Watcher:
    def __init__(self, root: str) -> None:
        self._folders: dict[int, str] = {}
        self._watches: dict[str, int] = {}
        self._queue = _open_queue(root)

    @property
    def working(self) -> bool:
        return self._queue is not None

    def watch(self, folder: str, handle: int) -> bool:
        """Call it before reading the folder. False means that its changes will go unreported."""
        if self._queue is None:
            return False
        from inotify_simple import flags, masks

        reads = flags.ACCESS | flags.OPEN | flags.CLOSE_NOWRITE
        try:
            watch = self._queue.add_watch(f"/proc/self/fd/{handle}", masks.ALL_EVENTS & ~reads)
        except OSError:
            return False
        if self._watches.get(folder) != watch:
            self.forget(folder)
        self._watches[folder], self._folders[watch] = watch, folder
        return True

    def forget(self, folder: str) -> None:
        watch = self._watches.pop(folder, -1)
        # A folder that was moved keeps its watch, which may by now stand for the new name.
        if self._folders.get(watch) == folder:
            del self._folders[watch]
            with suppress(OSError):
                self._queue.rm_watch(watch)

    def changed_folders(self) -> set[str]:
        events = self._queue.read(timeout=0) if self._queue else ()
        watches = {event.wd for event in events}
        if -1 in watches:  # The queue overflowed.
            return set(self._watches)
        return {self._folders[watch] for watch in watches if watch in self._folders}


def _open_queue(root: str) -> Any:
    if sys.platform != "linux" or os.environ.get("REPOMCP_WATCH") == "off":
        return None
    from inotify_simple import INotify

    try:
        return None if _REMOTE.match(_filesystem_type(root)) else INotify()
    except OSError:
        return None


def _filesystem_type(root: str) -> str:
    kind, longest = "", -1
    for line in Path("/proc/self/mounts").read_text(errors="surrogateescape").splitlines():
        _, point, mounted, *_ = line.split(" ")
        point = point.replace("\\040", " ")
        if len(point) >= longest and is_within(root, point):
            kind, longest = mounted, len(point)
    return kind
