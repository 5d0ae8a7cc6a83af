"""Pretrained PyTorch models with plain tensors in and out, and their exports to ONNX."""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from torch.nn.utils import fuse_conv_bn_eval

from tests.support import normal

EXPORTERS = ["torchscript", "dynamo"]

_TEXT = {0: "batch", 1: "length"}


def tokens(batch, length):
    return np.random.default_rng(length).integers(1000, 20000, (batch, length))


def padding_mask(batch, length):
    """Each row is one token shorter than the row before it."""
    return (np.arange(length) < length - np.arange(batch)[:, None]).astype("int64")


class Pretrained(torch.nn.Module):
    """A subclass has `forward`, and `feeds` for any values of its open sizes."""

    repository: str
    loader: type
    axes: dict  # For each input in order, the names of its open sizes by axis.
    outputs: tuple
    sizes: tuple  # Arguments of `feeds`: the first are traced, and all are tested.
    fixed: tuple = ()  # The parameters that hold a formula's values.

    def __init__(self):
        super().__init__()
        self.model = self.loader.from_pretrained(self.repository)
        self.eval()

    def as_exported(self):
        """With the parameters that an export holds."""
        return self

    @classmethod
    def exported(cls, exporter, folder):
        target = (
            folder / f"{cls.__name__}-{exporter}-{torch.__version__}-{transformers.__version__}"
        )
        if not target.exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                partial = Path(scratch, "export")
                partial.mkdir()
                cls()._export(exporter, partial / "model.onnx")
                partial.rename(target)
        return target / "model.onnx"

    def _export(self, exporter, path):
        inputs = tuple(map(torch.from_numpy, self.feeds(*self.sizes[0]).values()))
        names = {"input_names": list(self.axes), "output_names": list(self.outputs)}
        if exporter == "dynamo":
            shapes = (tuple(self.axes.values()),)
            torch.onnx.export(self, inputs, path, dynamic_shapes=shapes, verbose=False, **names)
        else:
            torch.onnx.export(self, inputs, path, dynamo=False, dynamic_axes=self.axes, **names)


class MiniLM(Pretrained):
    repository, loader = "sentence-transformers/all-MiniLM-L6-v2", transformers.AutoModel
    axes = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], _TEXT)
    outputs, sizes = ("last_hidden_state",), ((2, 7), (3, 12))

    @classmethod
    def exported(cls, variant="model", folder=None):
        """This one is not our export: it is the file that users download."""
        return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{variant}.onnx")

    @staticmethod
    def feeds(batch, length):
        ids = tokens(batch, length)
        mask = padding_mask(batch, length)
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}

    def forward(self, *inputs):
        return (self.model(**dict(zip(self.axes, inputs, strict=True))).last_hidden_state,)


class ResNet(Pretrained):
    repository, loader = "microsoft/resnet-50", transformers.AutoModelForImageClassification
    axes = {"pixels": {0: "batch", 2: "height", 3: "width"}}
    outputs, sizes = ("logits",), ((2, 96, 64), (1, 65, 81))

    @staticmethod
    def feeds(batch, height=224, width=224):
        return {"pixels": normal(batch, 3, height, width, dtype="float32")}

    def forward(self, *inputs):
        return (self.model(*inputs).logits,)

    def as_exported(self):
        """Both exporters fold each batch norm into its convolution."""
        for layer in list(self.modules()):
            if hasattr(layer, "normalization"):
                layer.convolution = fuse_conv_bn_eval(layer.convolution, layer.normalization)
                layer.normalization = torch.nn.Identity()
        return self


class ViT(ResNet):
    repository = "google/vit-base-patch16-224"
    axes, sizes = {"pixels": {0: "batch"}}, ((2,), (1,))


_CACHE = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]


class DistilGPT2(Pretrained):
    repository, loader = "distilbert/distilgpt2", transformers.AutoModelForCausalLM
    axes = {"input_ids": _TEXT, "attention_mask": {0: "batch", 1: "total"}}
    axes |= {f"past.{name}": {0: "batch", 2: "past"} for name in _CACHE}
    outputs, sizes = ("logits", *(f"present.{name}" for name in _CACHE)), ((2, 3, 4), (1, 1, 6))

    @staticmethod
    def feeds(batch, length, past):
        mask = padding_mask(batch, past + length)[:, ::-1].copy()
        cache = {
            f"past.{name}": normal(batch, 12, past, 64, seed=i, dtype="float32")
            for i, name in enumerate(_CACHE)
        }
        return {"input_ids": tokens(batch, length), "attention_mask": mask, **cache}

    def forward(self, *inputs):
        ids, mask, *past = inputs
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(ids, attention_mask=mask, past_key_values=cache).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


class Whisper(Pretrained):
    repository, loader = "openai/whisper-tiny", transformers.AutoModelForSpeechSeq2Seq
    axes = {"input_features": {0: "batch"}}
    axes |= dict.fromkeys(["decoder_input_ids", "decoder_attention_mask"], _TEXT)
    outputs, sizes = ("logits",), ((2, 5), (1, 3))
    fixed = ("model.model.encoder.embed_positions.weight",)

    @staticmethod
    def feeds(batch, length):
        return {
            "input_features": normal(batch, 80, 3000, dtype="float32") / 2,
            "decoder_input_ids": tokens(batch, length),
            "decoder_attention_mask": padding_mask(batch, length),
        }

    def forward(self, *inputs):
        return (self.model(**dict(zip(self.axes, inputs, strict=True)), use_cache=False).logits,)


def runtime(model, feeds):
    """ONNX Runtime's outputs by name, for a path or for bytes."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feeds), strict=True))


def assert_near(actual, expected, tolerance=1e-4, floor=0.0):
    """The error's norm is small beside that of `expected`, or beside `floor`."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert np.linalg.norm(actual - expected) <= tolerance * max(np.linalg.norm(expected), floor)


def counterparts(sd, module):
    """For each variable's name, its parameter and whether the export has transposed that.

    They go by value, since exporters lose names.
    """

    def same(a, b):
        return a.shape == b.shape and all(
            np.allclose(a[part], b[part], 1e-4, 1e-5 * np.abs(b[part]).max()) for part in (0, ...)
        )

    arrays = {p: p.detach().numpy() for p in module.parameters()}
    found = {}
    for variable in sd.variables():
        value = variable.value
        assert value.ndim, f"{variable.name} is no weight"
        matches = [(p, False) for p, array in arrays.items() if same(value, array)]
        matches = matches or [(p, True) for p, array in arrays.items() if same(value.T, array)]
        assert len(matches) == 1, f"{variable.name} {value.shape} is {len(matches)} parameters"
        (found[variable.name],) = matches
    return found
