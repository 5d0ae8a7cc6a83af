"""Time pretrained ONNX models: inference beside ONNX Runtime, and fine-tuning beside PyTorch.

A time counts only if the results agree.
"""

# ruff: noqa: PLC0415 - a process imports only the engine that it times

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import platformdirs

from benchmarks.harness import (
    Result,
    best_of_both_allocators,
    median_ms,
    print_result,
    report,
    summarize,
)

RATE = 2e-5

Feeds = dict[str, Any]


def minilm() -> str:
    from huggingface_hub import hf_hub_download

    return str(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def resnet() -> str:
    path = platformdirs.user_cache_path("samediff-bench", ensure_exists=True) / "resnet-50.onnx"
    if not path.exists():
        import torch
        from transformers import AutoModelForImageClassification

        module = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
        names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
        torch.onnx.export(module, (torch.zeros(1, 3, 224, 224),), path, dynamo=False, **names)
    return str(path)


def tokens(batch: int, length: int) -> Feeds:
    ids = np.random.default_rng(length).integers(1000, 20000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def images(batch: int) -> Feeds:
    return {"x": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), "float32")}


def loaded(engine: str, path: str) -> Callable[[Feeds], Any]:
    if engine == "onnxruntime":
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        return lambda feeds: session.run(None, feeds)[0]
    from samediff.importers import import_onnx

    sd = import_onnx(path)
    return lambda feeds: sd.output(feeds)[sd.outputs[0]]


def inference(feeds: Callable[[], Feeds], engine: str, path: str) -> Result:
    given, start = feeds(), time.perf_counter()
    run = loaded(engine, path)
    some = np.random.default_rng(0).choice(run(given).ravel(), 500).tolist()
    return {
        "first": time.perf_counter() - start,
        "ms": median_ms(lambda: run(given)),
        "values": some,
    }


def stream(engine: str, path: str) -> Result:
    """Single sentences of about 100 lengths, with whatever each new length costs."""
    sentences = [tokens(1, length) for length in np.random.default_rng(0).integers(5, 110, 300)]
    start = time.perf_counter()
    (run := loaded(engine, path))(tokens(1, 4))
    middle = time.perf_counter()
    values = [float(run(feeds)[0, -1, -1]) for feeds in sentences]
    ms = (time.perf_counter() - middle) / len(sentences) * 1e3
    return {"first": middle - start, "ms": ms, "values": values}


def fine_tuning(engine: str, path: str) -> Result:
    """Adam on all weights, with a squared error on the mean token of 16 sentences of 64."""
    feeds, start = tokens(16, 64), time.perf_counter()
    target = np.random.default_rng(1).standard_normal((16, 384), "float32")
    if engine == "torch":
        import torch
        from transformers import AutoModel

        module = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
        adam = torch.optim.Adam(module.parameters(), RATE, fused=True)

        def step() -> float:
            adam.zero_grad()
            hidden = module(**{name: torch.from_numpy(v) for name, v in feeds.items()})[0]
            (loss := ((hidden.mean(1) - torch.from_numpy(target)) ** 2).mean()).backward()
            adam.step()
            return float(loss.item())
    else:
        from samediff import TrainingConfig
        from samediff.importers import import_onnx
        from samediff.updaters import Adam

        sd = import_onnx(path, trainable=True)
        sd.set_loss_variables(sd.mean((sd.mean(sd.outputs[0], axis=1) - target) ** 2))
        sd.training_config = TrainingConfig(updater=Adam(RATE))
        step = partial(sd.fit_batch, feeds)
    losses, first = [step()], time.perf_counter() - start
    losses += [step() for _ in range(4)]
    return {"first": first, "ms": median_ms(step), "values": losses}


JOBS: dict[str, tuple[str, Callable[[], str], Callable[[str, str], Result]]] = {
    "minilm-1x16": ("onnxruntime", minilm, partial(inference, partial(tokens, 1, 16))),
    "minilm-8x128": ("onnxruntime", minilm, partial(inference, partial(tokens, 8, 128))),
    "minilm-stream": ("onnxruntime", minilm, stream),
    "resnet50-1": ("onnxruntime", resnet, partial(inference, partial(images, 1))),
    "resnet50-8": ("onnxruntime", resnet, partial(inference, partial(images, 8))),
    "minilm-fine-tune": ("torch", minilm, fine_tuning),
}


def agree(run: Result, reference: Result) -> bool:
    return bool(np.allclose(run["values"], reference["values"], rtol=2e-3, atol=1e-3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"by default, all of {', '.join(JOBS)}")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        job, engine, path = arguments.measure
        print_result(JOBS[job][2](engine, path))
        return
    ratios, timed = [], partial(best_of_both_allocators, "benchmarks.models", "--measure")
    for job in arguments.jobs or JOBS:
        peer, path = JOBS[job][0], JOBS[job][1]()
        runs = {engine: timed(job, engine, path) for engine in (peer, "samediff")}
        ratios.append(report(job, runs, agree))
    summarize(ratios)


if __name__ == "__main__":
    main()
