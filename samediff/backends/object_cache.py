"""Compiled kernels on disk."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

_DIGEST_BYTES = hashlib.sha256().digest_size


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
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        return code if digest == self._digest(key, code) else None

    def put(self, key: str, code: bytes) -> None:
        with contextlib.suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.write(self._digest(key, code) + code)
            Path(file.name).replace(self._path(key))
