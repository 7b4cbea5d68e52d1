"""Reports which folders may have changed, using inotify.

The kernel queues an inotify event before the write that caused it returns, so emptying the queue at the
start of a call sees every earlier save. No other platform's API promises that, so only Linux is watched.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from policies.base.paths import is_within

# Another machine can write to these without this kernel knowing.
_REMOTE_FILESYSTEMS = re.compile(r"nfs|cifs|smb|9p|v9fs|fuse|virtiofs|vboxsf|prl_fs|afs|ceph|drvfs|lustre|gfs|ocfs")
# inotify reports this watch descriptor when its queue has overflowed and events were lost.
_QUEUE_OVERFLOW = -1


class Watcher:
    """Watches folders of one checkout. Each folder is watched on its own, without its subfolders."""

    def __init__(self, root: str) -> None:
        self._folder_by_watch: dict[int, str] = {}
        self._watch_by_folder: dict[str, int] = {}
        self._queue = _open_queue(root)

    @property
    def working(self) -> bool:
        """Returns whether watching is available for this checkout."""
        return self._queue is not None

    def watch(self, folder: str, handle: int) -> bool:
        """Starts watching an open folder. Returns False if that failed, and its changes won't be reported.

        Call this before reading the folder, so that no change is missed in between.
        """
        if self._queue is None:
            return False
        from inotify_simple import flags, masks

        read_events = flags.ACCESS | flags.OPEN | flags.CLOSE_NOWRITE
        try:
            watch = self._queue.add_watch(f"/proc/self/fd/{handle}", masks.ALL_EVENTS & ~read_events)
        except OSError:
            return False
        if self._watch_by_folder.get(folder) != watch:
            self.forget(folder)
        self._watch_by_folder[folder] = watch
        self._folder_by_watch[watch] = folder
        return True

    def forget(self, folder: str) -> None:
        """Stops watching a folder."""
        watch = self._watch_by_folder.pop(folder, None)
        # A folder that was moved keeps its watch, which may now be registered under the new name.
        if watch is not None and self._folder_by_watch.get(watch) == folder:
            del self._folder_by_watch[watch]
            with suppress(OSError):
                self._queue.rm_watch(watch)

    def changed_folders(self) -> set[str]:
        """Returns the watched folders that may have changed since the last call."""
        events = self._queue.read(timeout=0) if self._queue else ()
        watches = {event.wd for event in events}
        if _QUEUE_OVERFLOW in watches:
            return set(self._watch_by_folder)
        return {self._folder_by_watch[watch] for watch in watches if watch in self._folder_by_watch}


def _open_queue(root: str) -> Any:
    """Returns an inotify instance, or None if watching is off, unavailable or unreliable for this root."""
    if sys.platform != "linux" or os.environ.get("REPOMCP_WATCH") == "off":
        return None
    from inotify_simple import INotify

    try:
        return None if _REMOTE_FILESYSTEMS.match(_filesystem_type(root)) else INotify()
    except OSError:
        return None


def _filesystem_type(root: str) -> str:
    """Returns the type of the innermost mount that contains the root. Of two at one point, the later one counts."""
    innermost_type = ""
    innermost_point = ""
    for line in Path("/proc/self/mounts").read_text(errors="surrogateescape").splitlines():
        _, escaped_point, filesystem_type, *_ = line.split(" ")
        mount_point = escaped_point.replace("\\040", " ")
        if len(mount_point) >= len(innermost_point) and is_within(root, mount_point):
            innermost_type = filesystem_type
            innermost_point = mount_point
    return innermost_type
