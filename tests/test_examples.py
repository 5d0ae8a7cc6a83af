"""The notebooks as they are committed, and their downloads. `make notebooks` runs the notebooks."""

import functools
import hashlib
import http.server
import json
import re
import shutil
import threading

import downloads
import pytest

from tests.support import ROOT

NOTEBOOKS = sorted((ROOT / "examples").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_reads_well_unrun(path):
    assert path.stat().st_size < 500_000
    assert f"({path.name})" in (path.parent / "README.md").read_text("utf-8")

    cells = json.loads(path.read_text("utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))

    outputs = [output for cell in code for output in cell["outputs"]]
    assert not [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]
    printed = "".join(line for output in outputs for line in output.get("text", ()))
    assert not re.search(r"\r|(^|\s)/(home|root|tmp|Users)/", printed)
    plots = [o["data"]["image/png"] for o in outputs if "image/png" in o.get("data", ())]
    assert 0 < len(plots) == len(set(plots))

    prose = "".join(line for cell in cells if cell not in code for line in cell["source"])
    for link in re.findall(r"\]\((?!https:)(.+?)\)", prose):
        assert (path.parent / link).exists()


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A folder that stands in for the publisher, with an empty cache beside it."""
    monkeypatch.setattr(downloads, "CACHE", tmp_path / "cache")
    (folder := tmp_path / "published").mkdir()
    return folder


def test_fashion_mnist_is_downloaded_once(published, monkeypatch):
    (published / "part.gz").write_bytes(b"clothes")
    checksum = "md5:" + hashlib.md5(b"clothes").hexdigest()
    monkeypatch.setattr(downloads, "FASHION_MNIST_FILES", {"part.gz": checksum})
    monkeypatch.setattr(downloads, "DEBIAN_FASHION_MNIST", published / "missing")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=published)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(
            downloads, "FASHION_MNIST_URL", f"http://127.0.0.1:{server.server_port}/"
        )
        threading.Thread(target=server.handle_request, daemon=True).start()
        folder = downloads.fashion_mnist()
    assert downloads.fashion_mnist() == folder
    assert (folder / "part.gz").read_bytes() == b"clothes"


def test_a_source_release_with_another_checksum_is_refused(published, monkeypatch):
    (published / "data-1.0").mkdir()
    shutil.make_archive(published / "data-1.0", "gztar", published, "data-1.0")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", published.as_uri())
    with pytest.raises(OSError, match="DO NOT MATCH THE HASHES"):
        downloads.source_release("data", "1.0", "0" * 64)
    assert not list(downloads.CACHE.iterdir())
