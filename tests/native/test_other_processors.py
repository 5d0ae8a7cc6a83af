"""The generator's kernels compile for a processor that the tests cannot run on."""

from types import SimpleNamespace

import llvmlite.binding as llvm
import pytest

from benchmarks.engines import samediff_model
from benchmarks.workloads import build
from samediff.backends.native import jit, region, table
from samediff.backends.native.codegen.machine import Machine
from samediff.backends.native.codegen.target import Target

ARM = Target("aarch64-unknown-linux-gnu", "neoverse-n1", frozenset({"neon"}))
ELF_MACHINE_AARCH64 = 183


class PlannedError(Exception):
    pass


def test_training_steps_compile_for_arm(monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    kernels = {Machine()}

    def note(_, items, *__):
        kernels.update(m.task.kernel for item in items for m in getattr(item, "members", ()))
        raise PlannedError

    monkeypatch.setattr(region, "shared_jit", lambda: SimpleNamespace(target=ARM))
    monkeypatch.setattr(region, "take_constant_work", lambda *_: [])
    monkeypatch.setattr(table.Table, "__init__", note)
    for work in map(build, ["cnn-odd", "lstm-odd", "transformer-odd"]):
        with pytest.raises(PlannedError):
            samediff_model(work, "native").fit_batch(work.batch)
    assert len({type(kernel) for kernel in kernels}) >= 7
    for kernel in kernels:
        assert int.from_bytes(jit.object_code(kernel, ARM)[18:20], "little") == ELF_MACHINE_AARCH64
