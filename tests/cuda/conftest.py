import pytest

from samediff import SameDiff


@pytest.fixture
def sd(cupy):
    return SameDiff("cupy", seed=0)


@pytest.fixture
def log(cupy):
    """What the stand-in has been asked to do."""
    from tests.cuda.stand_in import streams  # noqa: PLC0415 - needs CuPy

    streams.log.clear()
    return streams.log


@pytest.fixture
def library_calls(cupy):
    from tests.cuda.stand_in import libraries  # noqa: PLC0415 - needs CuPy

    libraries.calls.clear()
    return libraries.calls
