import os
import tempfile

import hypothesis
import pytest

from samediff import SameDiff
from samediff.backends.native.pool import shared_pool

# Tests neither read nor fill the user's kernel cache.
_cache = tempfile.TemporaryDirectory(prefix="samediff-tests-")
os.environ["SAMEDIFF_CACHE_DIR"] = _cache.name
os.environ.pop("SAMEDIFF_BACKEND", None)

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_unconfigure():
    _cache.cleanup()


@pytest.fixture(params=["numpy", "native"])
def backend(request):
    return request.param


@pytest.fixture
def sd(backend):
    return SameDiff(backend, seed=0)


@pytest.fixture
def sd64(backend):
    return SameDiff(backend, seed=0, dtype="float64")


@pytest.fixture
def native_calls(monkeypatch):
    """Grows by one for each entry into native code."""
    calls, enter = [], shared_pool().run
    monkeypatch.setattr(shared_pool(), "run", lambda arrays: calls.append(1) or enter(arrays))
    return calls
