import pickle

from samediff import SameDiff
from tests.viz.models import classifier, residual


def test_graphs_and_variables():
    sd = classifier()
    sd.convert_to_constants("w")
    assert (
        repr(sd) == "<SameDiff on numpy: 4 ops from x, y to logits, loss; 35 parameters; 15 frozen>"
    )
    assert repr(SameDiff("numpy")) == "<SameDiff on numpy: 0 ops>"
    assert repr(sd["x"]) == "<SDVariable 'x': float32(None, 6), placeholder>"
    assert (
        repr(sd["logits"]) == "<SDVariable 'logits': float32(None, 3) = linear('hidden/tanh', 'w')>"
    )


def test_a_summary_is_a_string_that_shows_as_it_prints():
    summary = classifier().summary()
    assert isinstance(summary, str)
    assert repr(summary) == str(summary) == pickle.loads(pickle.dumps(summary))


def test_a_prompt_shows_the_ends_of_a_long_summary():
    summary = residual(50).summary()
    whole, shown = summary.splitlines(), repr(summary).splitlines()
    assert shown[:40] + shown[41:] == whole[:40] + whole[-40:]
    assert f"{len(whole) - 80} more lines" in shown[40]
