import shutil
import subprocess
import sys
import tomllib
import zipfile

from tests.support import ROOT, run_python

FOLDERS = ("samediff", "ops", "importers")


def test_every_package_is_listed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"][
        "packages"
    ]
    files = [file for folder in FOLDERS for file in ROOT.glob(f"{folder}/**/__init__.py")]
    found = {".".join(file.parent.relative_to(ROOT).parts) for file in files}
    assert set(listed) == {
        name if name.startswith("samediff") else f"samediff.{name}" for name in found
    }


def test_a_wheel_trains_a_model_away_from_the_checkout(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder, symlinks=True)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", str(source)]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(installed)
    script = f"""
        import sys
        sys.path.insert(0, {str(installed)!r})
        import samediff
        from samediff.updaters import Sgd

        sd = samediff.SameDiff()
        sd.set_loss_variables((sd.var("w", 0.0) - 4) ** 2)
        sd.training_config = samediff.TrainingConfig(updater=Sgd(0.25))
        print(samediff.ops.__file__.startswith(sys.path[0]), sd.fit([{{}}], epochs=3).loss)
    """
    assert run_python(script) == "True [16.0, 4.0, 1.0]"
    assert (installed / "samediff" / "py.typed").exists()
    assert {path.name for path in installed.iterdir() if path.suffix != ".dist-info"} == {
        "samediff"
    }


def test_importing_loads_nothing_slow():
    slow = {"llvmlite", "matplotlib", "ml_dtypes", "mpi4py", "onnx", "scipy", "tensorboard", "tqdm"}
    slow |= {"pygraphviz", "samediff.evaluation", "samediff.storage", "samediff.viz"}
    assert run_python(f"import sys, samediff; print({slow} & sys.modules.keys())") == "set()"
