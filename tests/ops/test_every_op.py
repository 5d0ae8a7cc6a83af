"""The tests that every op gets from its record."""

import doctest

import numpy as np
import pytest

from benchmarks.op_cases import all_cases
from samediff import SameDiff, check_gradients, ops
from samediff.graph.dtypes import FLOATS, as_dtype
from samediff.graph.inference import as_tuple
from tests.ops.records import RECORDS
from tests.ops.records.common import Case
from tests.support import assert_close

TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}

every_op = pytest.mark.parametrize("op_name", RECORDS)


def map_arrays(function, case):
    def visit(value):
        if isinstance(value, list):
            return [*map(visit, value)]
        return function(value) if isinstance(value, np.ndarray) else value

    return [*map(visit, case.args)], {name: visit(value) for name, value in case.kwargs.items()}


def with_arrays(case, arrays):
    remaining = iter(arrays)
    return map_arrays(lambda _: next(remaining), case)


def as_case(args, kwargs):
    return Case(*args, **kwargs)


def narrowed(array, dtype):
    return array.astype(as_dtype(dtype)) if array.dtype == float else array


def expected_values(record, case, dtype="float64"):
    """The reference, computed in float64 from the operands as `dtype` holds them."""
    args, kwargs = map_arrays(lambda a: narrowed(a, dtype).astype(a.dtype), case)
    with np.errstate(all="ignore"):
        return [*map(np.asarray, as_tuple(record.reference(*args, **kwargs)))]


def apply(sd, op_name, args, kwargs):
    if RECORDS[op_name].declare:
        return [*as_tuple(RECORDS[op_name].declare(sd, *args, **kwargs))]
    return [*as_tuple(ops.by_name(op_name).on(sd._graph)(*args, **kwargs))]


def evaluated(sd, results, feeds):
    return sd.compile(feeds, results)(*feeds.values())


def assert_all_close(values, expected, tolerance):
    for value, reference in zip(values, expected, strict=True):
        assert_close(value, reference, tolerance)


def declare(sd, op_name, case, shape_of=np.shape):
    feeds = {}

    def placeholder(array):
        array = narrowed(array, sd.dtype)
        variable = sd.placeholder(f"x{len(feeds)}", shape_of(array), array.dtype)
        feeds[variable] = array
        return variable

    return apply(sd, op_name, *map_arrays(placeholder, case)), feeds


def assert_type_holds(variable, value):
    assert value.dtype == variable.dtype
    if variable.shape is not None:
        assert len(variable.shape) == value.ndim
        assert all(
            size in (None, actual) for size, actual in zip(variable.shape, value.shape, strict=True)
        )


def test_every_op_has_a_record():
    built_in = {op.op_name for op in ops.all_ops() if op.__module__.startswith("samediff")}
    assert set(RECORDS) == built_in


@every_op
@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.for_primitives
def test_values(backend, op_name, dtype):
    record = RECORDS[op_name]
    for case in record.cases + record.edges:
        sd = SameDiff(backend, dtype=dtype)
        results, feeds = declare(sd, op_name, case)
        found = results, evaluated(sd, results, feeds), expected_values(record, case, dtype)
        for result, value, expected in zip(*found, strict=True):
            assert type(value) is np.ndarray
            assert_type_holds(result, value)
            if "dtype" in case.kwargs or expected.dtype.kind != "f":
                assert value.dtype == expected.dtype
            else:
                assert value.dtype == as_dtype(dtype)
            with np.errstate(all="ignore"):
                assert_close(value, expected.astype(value.dtype), TOLERANCES[dtype])


@every_op
def test_fixed_shapes_are_inferred(op_name):
    record = RECORDS[op_name]
    for case in record.cases + record.edges:
        results, feeds = declare(SameDiff("numpy", dtype="float64"), op_name, case)
        has_masks_or_sizes = any(array.dtype.kind in "bi" for array in feeds.values())
        for result, expected in zip(results, expected_values(record, case), strict=True):
            if record.depends_on_data or (has_masks_or_sizes and record.takes_sizes):
                assert len(result.shape) == expected.ndim
            else:
                assert result.shape == expected.shape


@pytest.mark.parametrize("op_name", [name for name in RECORDS if not RECORDS[name].needs_sizes])
@pytest.mark.parametrize(
    "shape_of", [lambda a: (None,) * a.ndim, lambda _: None], ids=["sizes", "ranks"]
)
@pytest.mark.for_primitives
def test_open_shapes(backend, op_name, shape_of):
    record = RECORDS[op_name]
    for case in record.cases or record.edges:
        sd = SameDiff(backend, dtype="float64")
        results, feeds = declare(sd, op_name, case, shape_of)
        values = evaluated(sd, results, feeds)
        for result, value in zip(results, values, strict=True):
            assert_type_holds(result, value)
        assert_all_close(values, expected_values(record, case), 1e-12)


@every_op
@pytest.mark.for_primitives
def test_first_and_second_gradients(backend, op_name):
    record = RECORDS[op_name]
    shape_of = np.shape if record.needs_sizes else lambda array: (None,) * array.ndim
    for case in record.cases:
        sd = SameDiff(backend, dtype="float64")
        results, feeds = declare(sd, op_name, case, shape_of)
        floats = [variable for variable in feeds if variable.dtype in FLOATS]
        results = [result for result in results if result.dtype in FLOATS]
        if record.stops_gradient:
            assert not any(g.eval(feeds).any() for y in results for g in sd.gradients(y, floats))
        elif floats and results:
            # Squaring gives even a linear op a second derivative that passes through it.
            ys = [result * (1 + result) for result in results]
            assert check_gradients(sd, feeds, ys, floats, order=2, most_elements=12)


@pytest.mark.parametrize("op_name", [name for name in RECORDS if not RECORDS[name].declare])
def test_eager_run_on_strided_read_only_arrays(op_name):
    def awkward(array):
        view = np.stack([array, array], -1)[..., 0]
        view.flags.writeable = False
        return view

    record = RECORDS[op_name]
    for case in record.cases:
        args, kwargs = map_arrays(awkward, case)
        values = as_tuple(ops.by_name(op_name).run(*args, **kwargs))
        assert all(type(value) is np.ndarray and value.flags.writeable for value in values)
        assert_all_close(values, expected_values(record, case), 1e-6)


@every_op
@pytest.mark.for_primitives
def test_vmap(backend, op_name):
    record = RECORDS[op_name]
    for case in record.cases:
        arrays = []
        map_arrays(arrays.append, case)
        alone = [{i} for i in range(len(arrays))]
        for mapped in alone + [set(range(len(arrays)))] * (len(arrays) > 1):
            other = [np.asarray(record.varied(a)) for a in arrays]
            rows = [arrays, [other[i] if i in mapped else a for i, a in enumerate(arrays)]]
            expected = [expected_values(record, as_case(*with_arrays(case, row))) for row in rows]
            if any(a.shape != b.shape for a, b in zip(*expected, strict=True)):
                continue
            sd = SameDiff(backend, dtype="float64")
            stacks = {i: np.stack([row[i] for row in rows]) for i in mapped}
            xs = {i: sd.placeholder(f"x{i}", a.shape, a.dtype) for i, a in stacks.items()}
            shared = [sd.constant(f"c{i}", array) for i, array in enumerate(arrays)]

            def one(*given, sd=sd, case=case, arrays=shared, xs=xs):
                operands = [
                    dict(zip(xs, given, strict=True)).get(i, a) for i, a in enumerate(arrays)
                ]
                return apply(sd, op_name, *with_arrays(case, operands))

            feeds = {xs[i]: stacks[i] for i in mapped}
            values = evaluated(sd, sd.vmap(one, list(xs.values())), feeds)
            assert_all_close(values, map(np.stack, zip(*expected, strict=True)), 1e-12)


@every_op
def test_documentation(op_name):
    op = ops.by_name(op_name)
    assert op.__doc__
    assert all(op.schema.inputs.values())
    examples = doctest.DocTestParser().get_doctest(
        op.__doc__, {"SameDiff": SameDiff}, op_name, None, 0
    )
    assert doctest.DocTestRunner().run(examples).failed == 0


def test_every_public_op_is_benchmarked():
    from tests.ops.catalogue import public_ops  # noqa: PLC0415 - it imports this module

    cases = all_cases()
    timed = {op for name, op in public_ops().items() if name in cases}
    assert [name for name, op in public_ops().items() if op not in timed] == []
