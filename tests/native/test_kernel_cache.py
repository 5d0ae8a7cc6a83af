"""The kernel cache on disk. `test_runtime` damages one that is in use."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pytest

from samediff.backends import object_cache
from samediff.backends.native import jit
from samediff.backends.native.codegen.iota import IotaKernel
from samediff.backends.native.codegen.target import host
from samediff.backends.object_cache import ObjectCache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEDIFF_CACHE_DIR", str(tmp_path))
    return tmp_path / "kernels"


def test_no_cut_or_changed_file_is_taken(folder):
    cache = ObjectCache()
    cache.put("key", b"some code")
    (path,) = folder.iterdir()
    whole = path.read_bytes()
    assert cache.get("key") == b"some code"
    for i in range(len(whole)):
        for damaged in (whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :]):
            path.write_bytes(damaged)
            assert cache.get("key") is None
    cache.put("key", b"some code")
    assert path.read_bytes() == whole


def test_a_write_that_fails_leaves_nothing_behind(folder):
    cache = ObjectCache()
    cache.put("key", b"code")
    (path,) = folder.iterdir()
    path.unlink()
    path.mkdir()
    cache.put("key", b"code")
    assert (cache.get("key"), [*folder.iterdir()]) == (None, [path])


def test_a_read_only_cache_still_serves(folder, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    cache = ObjectCache()
    cache.put("old", b"code")
    with monkeypatch.context() as patch:  # Modes would not stop the superuser.
        for name in ("open", "mkdir", "utime", "unlink", "replace"):
            patch.setattr(os, name, refuse)
        cache.put("new", b"code")
        assert (cache.get("old"), cache.get("new")) == (b"code", None)


def test_writers_pruners_and_readers_side_by_side(folder, monkeypatch):
    monkeypatch.setattr(object_cache, "_MOST_BYTES", 200_000)
    monkeypatch.setattr(object_cache, "_WRITES_BETWEEN_PRUNINGS", 2)

    def work(number):
        cache, code = ObjectCache(), bytes([number % 7]) * 50_000
        cache.put(str(number % 7), code)
        if number % 50 == 0:
            shutil.rmtree(folder, ignore_errors=True)
        return {code: "found", None: "missing"}[cache.get(str(number % 7))]

    with ThreadPoolExecutor(8) as pool:
        assert "found" in {*pool.map(work, range(300))}


def test_code_for_another_cpu_is_not_taken(folder, monkeypatch):
    compiled, compile = [], jit.object_code
    monkeypatch.setattr(jit, "object_code", lambda k, t: compiled.append(t) or compile(k, host()))
    here = host()
    others = [attrs.evolve(here, cpu="other"), attrs.evolve(here, features=here.features | {"x"})]
    for target in (here, *others, here):
        monkeypatch.setattr(jit, "host", lambda target=target: target)
        jit.Jit().load(IotaKernel(np.dtype("int64")))
    assert compiled == [here, *others]


def test_the_cache_drops_what_was_used_longest_ago(folder, monkeypatch):
    monkeypatch.setattr(object_cache, "_MOST_BYTES", 10 * 2**16 + 1000)
    monkeypatch.setattr(object_cache, "_WRITES_BETWEEN_PRUNINGS", 1)
    cache, code = ObjectCache(), bytes(2**16)
    folder.mkdir()
    (folder / "notes.txt").write_bytes(code * 20)
    (abandoned := folder / f"{'0' * 64}.x1_y.partial").write_bytes(code)
    for key in range(30):
        for path in folder.iterdir():  # Time passes, whatever the clock's resolution.
            os.utime(path, (0, path.stat().st_mtime - 1))
        cache.put(str(key), code)
        assert cache.get("0") == code
    assert [key for key in range(30) if cache.get(str(key))] == [0, *range(20, 30)]
    assert ((folder / "notes.txt").exists(), abandoned.exists()) == (True, False)
