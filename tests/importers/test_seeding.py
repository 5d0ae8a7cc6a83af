import onnx
import pytest

from samediff import ArgumentError, SameDiff
from samediff.importers import import_onnx, import_tensorflow

FROZEN = b"""
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "y" op: "Square" input: "x" }
"""
WITH_ITS_OWN_SEED = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 21]>
    net (float[2] x) => (float[2] y) { y = RandomNormalLike<seed = 7.0>(x) }
""")


def new_head(sd):
    return sd.var("head", shape=(2, 3)).value.tolist()


@pytest.mark.parametrize(
    ("read", "source"),
    [(import_onnx, WITH_ITS_OWN_SEED), (import_tensorflow, FROZEN)],
    ids=["onnx", "tensorflow"],
)
def test_a_seed_makes_fine_tuning_repeatable(read, source):
    assert new_head(read(source, seed=0)) == new_head(SameDiff(seed=0))
    assert new_head(read(source, seed=1)) != new_head(SameDiff(seed=0))
    with pytest.raises(ArgumentError, match="seed"):
        read(source, seed=-1)
