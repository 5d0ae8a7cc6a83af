"""Time a new process from `import samediff` to its first result, on a cold and a warm cache."""

import tempfile

from benchmarks.harness import in_process
from benchmarks.models import JOBS
from benchmarks.workloads import SIZES


def main() -> None:
    commands = {n: ("benchmarks.engines", "samediff", n) for n in SIZES if not n.endswith("-odd")}
    for job in ("minilm-1x16", "resnet50-1", "minilm-fine-tune"):
        commands[job] = "benchmarks.models", "--measure", job, "samediff", JOBS[job][1]()
    for name, command in commands.items():
        with tempfile.TemporaryDirectory() as cache:
            runs = [in_process(*command, SAMEDIFF_CACHE_DIR=cache) for _ in range(2)]
        cold, warm = (f"{run['first']:.2f} s" if run else "failed" for run in runs)
        print(f"{name}: cold {cold}, warm {warm}", flush=True)


if __name__ == "__main__":
    main()
