"""Random nests of loops and branches agree with the same programs unrolled in Python."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz import nests


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(1, 3))
def test_values_and_two_orders_of_gradients(backend, seed, depth):
    nests.check(seed, backend, depth)
