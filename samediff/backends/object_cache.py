"""Compiled kernels on disk."""

from __future__ import annotations

import contextlib
import hashlib
import mmap
import os
import re
import tempfile
from pathlib import Path

import platformdirs

_DIGEST_BYTES = hashlib.sha256().digest_size
_MOST_BYTES = 2**27
_WRITES_BETWEEN_PRUNINGS = 64
_OWN_FILE = re.compile(r"[0-9a-f]{64}(\.\w+\.partial)?")


class ObjectCache:
    """Object code by key. A cache that is damaged or cannot be written only costs compiling."""

    def __init__(self) -> None:
        folder = os.environ.get("SAMEDIFF_CACHE_DIR") or platformdirs.user_cache_dir("samediff")
        self._folder = Path(folder) / "kernels"

    def _path(self, key: str) -> Path:
        return self._folder / hashlib.sha256(key.encode()).hexdigest()

    @staticmethod
    def _digest(key: str, code: bytes) -> bytes:
        return hashlib.sha256(key.encode() + code).digest()

    def get(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # What was used last is pruned last.
        digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        return code if digest == self._digest(key, code) else None

    def put(self, key: str, code: bytes) -> None:
        path = self._path(key)
        with contextlib.suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The name decides, so that processes need not share a count.
            if int(path.name, 16) % _WRITES_BETWEEN_PRUNINGS == 0:
                self._prune()
            handle, partial = tempfile.mkstemp(".partial", f"{path.name}.", self._folder)
            try:
                with os.fdopen(handle, "wb") as file:
                    file.write(self._digest(key, code) + code)
                Path(partial).replace(path)
            finally:
                Path(partial).unlink(missing_ok=True)

    def _prune(self) -> None:
        """Other processes may delete the same files meanwhile."""
        files = []
        for path in self._folder.iterdir():
            if _OWN_FILE.fullmatch(path.name):
                with contextlib.suppress(OSError):
                    status = path.stat()
                    files.append((status.st_mtime_ns, max(status.st_size, mmap.PAGESIZE), path))
        kept = 0
        for _, size, path in sorted(files, reverse=True):
            kept += size
            if kept > _MOST_BYTES:
                with contextlib.suppress(OSError):
                    path.unlink()
