"""Fetches what the examples need, once, into the user's cache folder, and verifies it."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs

CACHE = platformdirs.user_cache_path("samediff-examples")

DEBIAN_FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
FASHION_MNIST_URL = "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/"
FASHION_MNIST_FILES = {
    "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
    "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
    "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
    "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
}


def fashion_mnist() -> Path:
    """The folder of its four files: Debian's dataset-fashion-mnist, or else a download of 30 MB."""
    if DEBIAN_FASHION_MNIST.is_dir():
        return DEBIAN_FASHION_MNIST
    import pooch  # noqa: PLC0415 - whoever has the files needs no extra

    folder = CACHE / "fashion-mnist"
    for name, checksum in FASHION_MNIST_FILES.items():
        pooch.retrieve(FASHION_MNIST_URL + name, checksum, name, folder)
    return folder


def source_release(package: str, version: str, sha256: str) -> Path:
    """The folder of a Python package's source release, for its data.

    The package is not installed. pip does run its build script, once the checksum has matched.
    """
    folder = CACHE / f"{package}-{version}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            # pip takes a checksum only from a file.
            wanted = Path(scratch, "requirements.txt")
            wanted.write_text(f"{package}=={version} --hash=sha256:{sha256}")
            options = ["--no-deps", "--no-binary", package, "--dest", scratch, "-r", str(wanted)]
            command = [sys.executable, "-m", "pip", "download", *options]
            pip = subprocess.run(command, capture_output=True, text=True, check=False)
            if pip.returncode:
                raise OSError(f"pip could not download {package} {version}:\n{pip.stderr}")
            shutil.unpack_archive(next(Path(scratch).glob("*.tar.gz")), scratch)
            next(Path(scratch).glob("*/PKG-INFO")).parent.rename(folder)
    return folder
