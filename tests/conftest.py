import gc
import importlib
import os
import signal
import tempfile

import hypothesis
import pytest

from samediff import SameDiff, ops
from samediff.backends.native import region
from samediff.backends.native.pool import shared_pool
from tests.cuda import stand_in

# Tests neither read nor fill the user's kernel cache.
_cache = tempfile.TemporaryDirectory(prefix="samediff-tests-")
if "PYTEST_XDIST_WORKER" not in os.environ:  # Workers share that of the process that starts them.
    os.environ["SAMEDIFF_CACHE_DIR"] = _cache.name
os.environ.pop("SAMEDIFF_BACKEND", None)

collect_ignore = ["models"]  # Only on request: make test-models.

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--gpu", action="store_true", help="run only the CuPy back end's tests, on a real GPU"
    )
    parser.addoption(
        "--exhaustive", action="store_true", help="also run the stand-in's exhaustive tests"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("gpu"):
        items[:] = [item for item in items if item.get_closest_marker("cupy")]
    elif not config.getoption("exhaustive"):
        items[:] = [item for item in items if not _is_exhaustive(item)]


def _is_exhaustive(item):
    """The stand-in compiles each kernel twice, and a composite shows it little that is new."""
    if not (item.get_closest_marker("cupy") and item.get_closest_marker("for_primitives")):
        return False
    return not ops.by_name(item.callspec.params["op_name"]).is_primitive


def pytest_runtest_setup(item):
    if item.get_closest_marker("needs_gpu") and not item.config.getoption("gpu"):
        pytest.skip("needs --gpu")
    if item.get_closest_marker("needs_stand_in") and item.config.getoption("gpu"):
        pytest.skip("looks inside the stand-in")


def pytest_unconfigure():
    _cache.cleanup()


@pytest.fixture(scope="session")
def cupy(request, tmp_path_factory):
    """CuPy, on a real GPU with --gpu, and else on the stand-in."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.config.getoption("gpu"):
            if not stand_in.IS_AVAILABLE:
                pytest.skip("the stand-in for a GPU needs CuPy and g++")
            stand_in.install(patch, tmp_path_factory.mktemp("kernels"))
        yield importlib.import_module("cupy")


CUPY = pytest.param("cupy", marks=pytest.mark.cupy)


def started(request):
    if request.param == "cupy":
        request.getfixturevalue("cupy")
    return request.param


@pytest.fixture(params=["numpy", "native", CUPY])
def backend(request):
    return started(request)


@pytest.fixture(params=["native", CUPY])
def compiled(request):
    """A back end that generates code."""
    return started(request)


@pytest.fixture(params=["numpy", "native"])
def cpu_sd(request):
    return SameDiff(request.param, seed=0)


@pytest.fixture
def sd(backend):
    return SameDiff(backend, seed=0)


@pytest.fixture
def sd64(backend):
    return SameDiff(backend, seed=0, dtype="float64")


@pytest.fixture
def native_calls(monkeypatch):
    """Grows by one for each entry into native code, apart from work on constants when planning."""
    calls, enter, prepare = [], shared_pool().run, region._run_once
    monkeypatch.setattr(shared_pool(), "run", lambda arrays: calls.append(1) or enter(arrays))
    monkeypatch.setattr(region, "_run_once", lambda *arguments: prepare(*arguments) or calls.pop())
    return calls


@pytest.fixture
def figures():
    """Plots are drawn off screen, and closed afterwards."""
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture
def ctrl_c():
    """It raises KeyboardInterrupt, though a process that starts in the background ignores it."""
    outer = signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.disable()  # Python drops what is raised in a finaliser, or in Hypothesis's callback.
    yield
    gc.enable()
    signal.signal(signal.SIGINT, outer)
