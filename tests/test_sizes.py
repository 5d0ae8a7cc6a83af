import operator

from hypothesis import given
from hypothesis import strategies as st

from samediff.graph import sizes
from samediff.graph.facts import Facts

SYMBOLS = [sizes.Symbol(name) for name in "abc"]
A, B, C = map(sizes.size_of, SYMBOLS)

# Each is the operation on sizes, and on plain numbers.
OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (sizes.minimum, min),
    (sizes.maximum, max),
    (lambda a, b: sizes.floor_divide(a, b * b + 1), lambda a, b: a // (b * b + 1)),
    (lambda a, b: sizes.floor_divide(a * (b * b + 1), b * b + 1), lambda a, _: a),
    (lambda a, _: a // 2, lambda a, _: a // 2),
]
trees = st.recursive(
    st.sampled_from(SYMBOLS) | st.integers(-4, 4),
    lambda inner: st.tuples(st.sampled_from(OPERATIONS), inner, inner),
    max_leaves=7,
)


def build(tree, leaf, side):
    if isinstance(tree, tuple):
        return tree[0][side](*(build(branch, leaf, side) for branch in tree[1:]))
    return tree if isinstance(tree, int) else leaf(tree)


@given(trees, st.tuples(*[st.integers(0, 9)] * 3))
def test_simplified_expressions_keep_their_value(tree, numbers):
    values = dict(zip(SYMBOLS, numbers, strict=True))
    size, expected = build(tree, sizes.size_of, 0), build(tree, values.get, 1)
    assert sizes.evaluate(size, values) == expected
    assert expected >= 0 or not sizes.never_negative(size)


def test_equal_sizes_look_equal():
    assert (A + B) * C == C * B + A * C
    assert (6 * A * B) // (3 * A) == 2 * B
    assert A - sizes.minimum(1, A) == sizes.maximum(A - 1, 0)
    assert A - A == 0
    assert (768 * C * (A + B)) // (64 * (A + B)) == 12 * C
    assert sizes.positive_part(sizes.minimum(A, 512)) == sizes.minimum(A, 512)


def test_facts_record_each_answer_that_needed_the_feeds():
    facts = Facts()
    a, b = facts.open_size(3), facts.open_size(3)
    assert facts.equal(A, B) is None
    assert facts.equal(a + 1, a) is False
    assert not facts.guards
    assert (facts.equal(a, b), facts.equal(a, 1)) == (True, False)
    assert facts.resolve(a * b) == a * a
    first, second = facts.values
    accepts = [
        all(g.holds({first: m, second: n}) for g in facts.guards)
        for m, n in [(7, 7), (7, 3), (1, 1)]
    ]
    assert accepts == [True, False, False]
