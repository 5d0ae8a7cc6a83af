"""What `trainable=True` trains, and the scopes that weights belong to."""

import numpy as np
import pytest

from samediff import TrainingConfig
from samediff.importers import import_onnx
from samediff.updaters import Sgd
from tests.importers.onnx.support import graph, model, node
from tests.support import assert_close, normal


def floats(*shape, seed=0):
    return normal(*shape, seed=seed, dtype="float32")


X, W, V = floats(2, 3), floats(3, 3), floats(3)


def trainable(nodes, constants, x=X):
    built = model(nodes, {"x": x}, constants=constants)
    return import_onnx(built, trainable=True, backend="numpy")


def names(sd, scope=None):
    return sorted(variable.name for variable in sd.variables(scope))


def test_statistics_scales_and_bounds_are_left_alone():
    nodes = [
        node("Sub", "x centre", "a"),
        node("Div", "a spread", "b"),
        node("Conv", "b kernel shift", "c"),
        node("BatchNormalization", "c gain offset m v", "d"),
        node("Resize", "d - scales", "e"),
        node("Clip", "e - top", "f"),
        node("PRelu", "f slope", "y"),
    ]
    constants = {"kernel": floats(3, 3, 1), "scales": np.float32([1, 1, 2]), "top": np.float32(6)}
    constants |= dict.fromkeys(["shift", "gain", "offset", "m", "v"], abs(V))
    constants |= {"centre": floats(3, 1), "spread": floats(3, 1), "slope": floats(1)}
    sd = trainable(nodes, constants, floats(2, 3, 4))
    assert names(sd) == ["gain", "kernel", "offset", "shift", "slope"]
    assert not import_onnx(model(nodes, {"x": floats(2, 3, 4)}, constants=constants)).variables()


@pytest.mark.parametrize(
    ("op_type", "name", "value", "is_weight"),
    [
        ("Add", "k", np.zeros(3), True),
        ("Mul", "k", np.ones(3), True),
        ("Add", "k", [0.5], True),
        ("Mul", "norm.weight", [0.5], True),
        ("Add", "k", 1e-5, False),
        ("Mul", "k", [0.125], False),
        ("Mul", "k", [1, 1, 0], False),
        ("Add", "k", [0, 0, -np.inf], False),
        ("Add", "k", [0, 0, -10000], False),
        ("Mul", "rotary.inv_freq", V, False),
        ("Pow", "k", [2, 2, 3], False),
    ],
)
def test_an_operand_is_judged_by_its_values_and_name(op_type, name, value, is_weight):
    nodes = [node("MatMul", "x w", "h"), node(op_type, f"h {name}", "y")]
    sd = trainable(nodes, {"w": W, name: np.float32(value)})
    assert names(sd) == [name] * is_weight + ["w"]


def test_a_weight_is_followed_through_the_nodes_that_prepare_it():
    nodes = [
        node("Add", "v tiny", "a"),
        node("Sqrt", "a", "root"),
        node("Div", "g root", "factor"),
        node("Mul", "m factor", "b"),
        node("Sub", "shift b", "offset"),
        node("Cast", "half", "wide", to=1),
        node("Transpose", "wide", "matrix"),
        node("Shape", "x", "shape"),
        node("Expand", "token shape", "tokens"),
        node("Concat", "tokens x", "longer", axis=0),
        node("MatMul", "longer matrix", "h"),
        node("Mul", "h factor", "scaled"),
        node("Add", "scaled offset", "y"),
    ]
    constants = dict.fromkeys(["v", "g", "m", "shift", "token"], abs(V))
    sd = trainable(nodes, constants | {"tiny": np.float32(1e-3), "half": W.astype("float16")})
    assert names(sd) == ["g", "half", "shift", "token"]


def test_the_scales_of_quantised_weights_are_left_alone():
    nodes = [
        node("DynamicQuantizeLinear", "x", "q step zero"),
        node("MatMulInteger", "q w zero", "total"),
        node("Cast", "total", "wide", to=1),
        node("Mul", "step k", "both"),
        node("Mul", "wide both", "h"),
        node("Add", "h b", "y"),
    ]
    assert names(trainable(nodes, {"w": W.astype("int8"), "k": V, "b": V})) == ["b"]


def test_constant_nodes_are_weights_only_where_no_initializer_is():
    nodes = [
        node("Constant", "", "k", value=W),
        node("MatMul", "x k", "h"),
        node("Add", "h b", "y"),
    ]
    assert names(trainable(nodes, {"b": V})) == ["b"]
    assert names(trainable([node("Constant", "", "b", value=V), *nodes], {})) == ["b", "k"]


def test_merged_parameters_are_trained_apart():
    nodes = [
        node("Identity", "first.bias", "second.bias"),
        node("Add", "x first.bias", "h"),
        node("Mul", "h second.bias", "y"),
    ]
    sd = trainable(nodes, {"first.bias": V})
    sd.set_loss_variables("y")
    sd.training_config = TrainingConfig(updater=Sgd(1.0))
    sd.fit_batch({"x": X})
    assert_close(sd["first.bias"].value, V - 2 * V)
    assert_close(sd["second.bias"].value, V - (X + V).sum(0))


TABLE, IDS = floats(5, 3), np.array([0, 3])


def language_model(name, head, table=TABLE):
    nodes = [
        node("Gather", "embedding x", "h", name="/embed/Gather"),
        node("MatMul", f"h {name}", "y", name="/head/MatMul"),
    ]
    return trainable(nodes, {"embedding": table, name: head}, IDS)


@pytest.mark.parametrize("name", ["onnx::MatMul_856", "val_7"])
def test_a_tied_embedding_that_is_stored_twice_is_one_variable(name):
    sd = language_model(name, TABLE.T)
    assert names(sd) == names(sd, "/embed") == names(sd, "/head") == ["embedding"]
    assert "shared: embedding" in sd.summary()
    assert_close(sd.output({"x": IDS})["y"], TABLE[IDS] @ TABLE.T)
    expected = np.tile(TABLE[IDS].sum(0), (5, 1))
    expected[IDS] += TABLE.sum(0)
    assert_close(sd.gradients("y", ["embedding"])[0].eval({"x": IDS}), expected)


@pytest.mark.parametrize(
    ("name", "head", "table"),
    [
        ("head.weight", TABLE.T, TABLE),
        ("val_7", np.nextafter(TABLE.T, 9), TABLE),
        ("val_7", 0 * abs(TABLE.T), 0 * abs(TABLE)),
    ],
    ids=["named", "different", "zeros"],
)
def test_other_heads_stay_apart(name, head, table):
    assert names(language_model(name, head, table)) == ["embedding", name]


ANGLES = np.arange(100)[:, None] / 10000 ** np.linspace(0, 1, 8)
WAVES = np.hstack([np.sin(ANGLES), np.cos(ANGLES)]).astype("float32")


@pytest.mark.parametrize(
    ("table", "is_learned"),
    [
        (WAVES, False),
        (WAVES[:12], False),
        (WAVES.astype("bfloat16").astype("float32"), False),
        (np.where(np.arange(100)[:, None] == 1, 0, WAVES), False),
        (np.clip(WAVES + floats(100, 16) / 100, -1, 1), True),
        (floats(100, 16) / 1000, True),
        (np.ones_like(WAVES), True),
    ],
    ids=["plain", "short", "rounded", "padded", "tuned", "small", "ones"],
)
def test_sinusoidal_positions_are_left_alone(table, is_learned):
    looked_up = trainable([node("Gather", "places x", "y")], {"places": table}, IDS)
    added = trainable([node("Add", "x places", "y")], {"places": table[None]}, table)
    assert names(looked_up) == names(added) == ["places"] * is_learned


def test_the_weights_of_a_loop_are_trained_and_its_zero_state_is_not():
    nodes = [node("MatMul", "s inner", "a"), node("Mul", "row outer", "b"), node("Add", "a b", "n")]
    body = graph(nodes, {"s": V, "row": V}, "n", {"inner": W})
    scan = node("Scan", "start x", "y", body=body, num_scan_inputs=1)
    sd = trainable([scan], {"start": 0 * V, "outer": V})
    assert names(sd) == ["inner", "outer"]
    assert_close(sd.gradients("y", ["inner"])[0].eval({"x": X}), np.outer(X[0] * V, np.ones(3)))


@pytest.mark.parametrize("is_dynamo", [False, True])
def test_a_weight_belongs_to_the_scopes_of_its_users(is_dynamo):
    def used_in(layer, *arguments):
        if not is_dynamo:
            return node(*arguments, name=f"/encoder/layer.{layer}/dense/{arguments[0]}")
        made = node(*arguments)
        scopes = ["", "encoder", f"encoder.layer.{layer}", f"encoder.layer.{layer}.dense", "linear"]
        made.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=repr(scopes))
        return made

    nodes = [
        used_in(1, "MatMul", "x tied", "a"),
        node("Add", "a encoder.layer.1.bias", "b"),
        used_in(10, "MatMul", "b val_7", "c"),
        used_in(2, "MatMul", "c tied", "y"),
    ]
    sd = trainable(nodes, {"tied": W, "val_7": W, "encoder.layer.1.bias": V})
    for scope in ("/encoder/layer.1", "encoder.layer.1"):
        assert names(sd, scope) == ["encoder.layer.1.bias", "tied"]
    assert names(sd, "/encoder/layer.2") == ["tied"]
    (shared,) = (line for line in sd.summary().splitlines() if line.startswith("shared"))
    assert shared.startswith("shared: tied, by")
    assert "layer.2" in shared
