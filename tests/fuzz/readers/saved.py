"""Attempts on the model file and on files of weights."""

import functools
import io
import json
import zipfile

import numpy as np

from samediff import SameDiff, ops
from samediff.graph.dtypes import FLOATS, as_dtype
from samediff.listeners import EarlyStopping, ScoreListener
from samediff.storage.values import name_of
from tests.fuzz.readers import mutations, using
from tests.ops.records import RECORDS
from tests.ops.test_every_op import declare
from tests.storage import sample

DOCUMENT, WEIGHTS = "model.json", "weights.safetensors"
PRIMITIVES = [op.op_name for op in ops.all_ops() if op.is_primitive and op.is_built_in]
STRUCTURAL = [name for name in PRIMITIVES if not ops.by_name(name).is_elementwise]


def unpacked(sd, folder):
    """The document of a model's file, and the bytes of its weights."""
    sd.save(path := folder / "whole.samediff")
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(DOCUMENT)), archive.read(WEIGHTS)


def packed(document, weights, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document), method)
        archive.writestr(zipfile.ZipInfo(WEIGHTS), weights, method)
    return file.getvalue()


def _change_weights(random, data):
    if random.random() < 0.3:
        return mutations.change_bytes(random, data)
    end = 8 + int.from_bytes(data[:8], "little")
    mutations.change_json(random, header := json.loads(data[8:end]))
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data[end:]


def _change_step(random, graph):
    steps = random.choice([graph["steps"], *(body["steps"] for body in graph["bodies"])])
    if not (nodes := [step for step in steps if "op" in step]):
        return
    node = random.choice([n for n in nodes if n["attributes"]] or nodes)
    match random.randrange(10):
        case 0:
            like = ops.by_name(node["op"]).signature.attribute_names
            alike = (op for op in ops.all_ops() if op.signature.attribute_names == like)
            node["op"] = name_of(random.choice([op for op in alike if op.is_built_in]))
            graph["ops"].append(node["op"])
        case 1 if node["inputs"]:
            node["inputs"][random.randrange(len(node["inputs"]))] = random.randrange(len(steps))
        case 2 | 3:
            step = random.choice(steps)
            mutations.change_json(random, random.choice(step.get("outputs", [step]))["type"])
        case 4:
            mutations.change_json(random, random.choice(steps))
        case _:
            mutations.change_json(random, node["attributes"])


def _spoilt(random, folder, document, weights, part):
    """What loads the changed model. Its checksums are right, unless bytes are changed."""
    chance = random.random()
    if chance < 0.05:
        weights = _change_weights(random, weights)
    elif chance > 0.1:
        if random.random() < 0.6:
            _change_step(random, document["graph"])
        else:
            mutations.change_json(random, part)
    data = packed(document, weights, random.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]))
    path = folder / "spoilt.samediff"
    path.write_bytes(mutations.change_bytes(random, data) if 0.05 <= chance <= 0.1 else data)
    return functools.partial(SameDiff.load, path)


def attempt_op(random, folder):
    """On one op with its gradient. Primitives, which trust their callers, get most turns."""
    op_name = random.choice(random.choice([STRUCTURAL, STRUCTURAL, sorted(RECORDS)]))
    record, sd = RECORDS[op_name], SameDiff("numpy", seed=0)
    is_fixed = record.needs_sizes or random.random() < 0.5
    shape_of = np.shape if is_fixed else lambda array: (None,) * array.ndim
    results, feeds = declare(sd, op_name, random.choice(record.cases or record.edges), shape_of)
    floats = [variable for variable in feeds if variable.dtype in FLOATS]
    if floats and record.cases and results[0].dtype in FLOATS:
        results += sd.gradients(results[0], floats) if random.random() < 0.3 else []
        # Generated code then reads all that the op claims to give.
        results += [sd.sum(results[0] * 2)]
    sd.outputs = results
    document, weights = unpacked(sd, folder)
    load = _spoilt(random, folder, document, weights, document["graph"])
    return using.outcome(random, load, {v.name: array for v, array in feeds.items()})


def attempt_training(random, folder):
    """On a model with bodies, updaters, schedules and a run that is under way."""

    def use(sd, _):
        sd.output(sample.DATA)
        listeners = [EarlyStopping(5), ScoreListener(1, using.require_plain)]
        sd.fit(sample.DATA, epochs=2, batch_size=4, listeners=listeners, resume=True)

    document, weights = unpacked(_half_trained(), folder)
    part = random.choice([document, document["trainers"], document["trainers"]])
    return using.outcome(random, _spoilt(random, folder, document, weights, part), {}, use)


_half_trained = functools.cache(sample.half_trained)


def attempt_weights(random, folder):
    sd, path = SameDiff("numpy"), folder / "spoilt.safetensors"
    for dtype in ("float32", "bfloat16", "bool", "int4"):
        sd.constant(dtype, np.ones((2, 3), as_dtype(dtype)))
    sd.save_weights(path)
    path.write_bytes(_change_weights(random, path.read_bytes()))
    found = using.loaded(lambda: sd.load_weights(path, strict=random.random() < 0.5))
    return "refused" if found is None else "ran"
