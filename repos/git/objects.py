"""Reads blobs: in this process through libgit2, or through Git for the formats that libgit2 lacks."""

import hashlib
import threading

import pygit2

from policies.refusal import Code, Refusal
from repos.git.program import MISSING_OBJECT, Git
from repos.system.handles import FileTooLarge

_SHA1_DIGITS = 40


def blob_id(data: bytes, algorithm: str) -> str:
    return hashlib.new(algorithm, b"blob %d\0" % len(data) + data).hexdigest()


class Objects:
    def __init__(self, git: Git) -> None:
        self._git = git
        self._lock = threading.Lock()
        self._database: pygit2.Odb | None = None

    def read(self, blob: str, limit: int) -> bytes:
        if len(blob) != _SHA1_DIGITS:
            return self._read_with_git(blob, limit)
        with self._lock:
            try:
                self._database = self._database or pygit2.Odb(f"{self._git.location.common_dir}/objects")
                if self._database.read_header(blob)[1] > limit:
                    raise FileTooLarge
                return bytes(self._database.read(blob)[1])
            except (KeyError, pygit2.GitError):
                self._database = None
        return self._read_with_git(blob, limit)

    def _read_with_git(self, blob: str, limit: int) -> bytes:
        try:
            finished = self._git.run_unchecked("cat-file", "blob", blob, limit=limit)
        except Refusal as refusal:
            if refusal.code == Code.TOO_LARGE:
                raise FileTooLarge from None
            raise
        if finished.code != 0:
            raise Refusal(Code.UNAVAILABLE, MISSING_OBJECT)
        return finished.output
