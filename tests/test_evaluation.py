"""Against scikit-learn, with the data added in uneven batches and merged."""

import numpy as np
import pytest
from matplotlib import pyplot
from scipy.special import softmax
from sklearn import metrics
from sklearn.calibration import calibration_curve

from samediff import SameDiff, SameDiffError
from samediff.evaluation import ROC, Binary, Calibration, Classification, Regression
from tests.support import assert_close, normal

LOGITS = normal(300, 5) - [0, 0, 0, 0, 9]  # The last class never occurs.
CLASSES = (LOGITS + normal(300, 5, seed=1)).argmax(1)
SCORES = softmax(LOGITS[:, :4], 1).round(2)  # With ties, and values on the edges of bins.
TRUTHS = np.eye(4)[CLASSES]


def gathered(make, labels, predictions):
    first, second = make(), make()
    for rows in (np.s_[:1], np.s_[1:1], np.s_[1:90]):
        first.update(labels[rows], predictions[rows])
    before = repr(first), repr(second.update(labels[90:], predictions[90:]))
    merged = make() + first + second
    assert (repr(first), repr(second)) == before
    return merged


def close(actual, expected):
    assert_close(np.asarray(actual, float), expected, 1e-10)


@pytest.mark.parametrize("labels", [CLASSES, CLASSES[:, None], np.eye(5)[CLASSES], CLASSES * 1.0])
def test_classification(labels):
    found, chosen = gathered(lambda: Classification(top_n=2), labels, LOGITS), LOGITS.argmax(1)
    everything = {"labels": range(5)}
    close(found.confusion_matrix, metrics.confusion_matrix(CLASSES, chosen, **everything))
    close(found.accuracy, metrics.accuracy_score(CLASSES, chosen))
    close(found.top_n_accuracy, metrics.top_k_accuracy_score(CLASSES, LOGITS, k=2, **everything))
    close(found.matthews_correlation, metrics.matthews_corrcoef(CLASSES, chosen))
    scores = metrics.precision_recall_fscore_support
    close([found.precision, found.recall, found.f1], scores(CLASSES, chosen, average="macro")[:3])
    each = found.per_class
    expected = scores(CLASSES, chosen, beta=2, zero_division=0, **everything)
    close([each.precision, each.recall, each.f_beta(2), each.support], expected)
    close(each.pooled.f1, metrics.f1_score(CLASSES, chosen, average="micro"))


def test_two_classes_and_ignored_labels_in_sequences():
    labels, logits = np.where(CLASSES == 3, -100, CLASSES % 2), LOGITS[:, :2]
    found = Classification(ignore_index=-100).update(
        labels.reshape(30, 10), logits.reshape(30, 10, 2)
    )
    kept = labels >= 0
    expected = metrics.precision_recall_fscore_support(
        labels[kept], logits[kept].argmax(1), average="binary"
    )
    close([found.precision, found.recall, found.f1, found.examples], [*expected[:3], kept.sum()])


def test_binary():
    found, says = gathered(lambda: Binary(threshold=0.3), TRUTHS, SCORES), SCORES > 0.3
    each = found.per_output
    tn, fp, fn, tp = metrics.multilabel_confusion_matrix(TRUTHS, says).reshape(4, 4).T
    close([each.true_positives, each.true_negatives], [tp, tn])
    close(each.false_alarm_rate, (fp / (fp + tn) + fn / (fn + tp)) / 2)
    close(each.g_measure, tp / np.sqrt((tp + fp) * (tp + fn)))
    close(each.matthews_correlation, [*map(metrics.matthews_corrcoef, TRUTHS.T, says.T)])
    close(found.accuracy, 1 - metrics.hamming_loss(TRUTHS, says))
    expected = metrics.precision_recall_fscore_support(TRUTHS, says, average="macro")
    close([found.precision, found.recall, found.f1], expected[:3])


@pytest.mark.parametrize("labels", [CLASSES, TRUTHS])
def test_roc(labels):
    found = gathered(ROC, labels, SCORES)
    close(found.auc, metrics.roc_auc_score(TRUTHS, SCORES))
    close(found.average_precision, metrics.average_precision_score(TRUTHS, SCORES))
    curve = found.curve(1)
    expected = metrics.roc_curve(TRUTHS[:, 1], SCORES[:, 1], drop_intermediate=False)
    close([curve.false_positive_rate, curve.true_positive_rate, curve.thresholds], expected)
    close(curve.precision[::-1], metrics.precision_recall_curve(TRUTHS[:, 1], SCORES[:, 1])[0])
    coarse = gathered(lambda: ROC(steps=8), labels, SCORES)
    close(coarse.auc, metrics.roc_auc_score(TRUTHS, np.floor(SCORES * 8)))


def test_a_score_on_a_threshold_counts_for_it():
    hundredths = np.arange(101) / 100  # 0.29 * 100 is below 29.
    curve = ROC(steps=100).update(np.arange(101) % 2, hundredths).curve()
    assert curve.thresholds[1:].tolist() == hundredths[::-1].tolist()


def test_roc_of_one_vector_of_logits():
    close(
        ROC().update(CLASSES == 0, LOGITS[:, 0]).auc,
        metrics.roc_auc_score(CLASSES == 0, LOGITS[:, 0]),
    )
    assert np.isnan(ROC().update([1, 1], [0.2, 0.3]).auc)


def test_calibration():
    found = gathered(Calibration, CLASSES, SCORES)
    for column, holds, given in [
        (2, TRUTHS[:, 2], SCORES[:, 2]),
        (None, SCORES.argmax(1) == CLASSES, SCORES.max(1)),
    ]:
        bins = found.reliability(column)
        close([bins.frequency, bins.probability], calibration_curve(holds, given, n_bins=10))
    close(found.expected_error, bins.count @ abs(bins.frequency - bins.probability) / 300)
    close(found.brier_score, [*map(metrics.brier_score_loss, TRUTHS.T, SCORES.T)])
    close(found.probability_histogram[:25].sum(0), (SCORES <= 0.5).sum(0))
    close(found.residual_histogram[:25].sum(0), (abs(TRUTHS - SCORES) <= 0.5).sum(0))


def test_regression_keeps_its_digits_beside_a_large_offset():
    labels = np.c_[normal(300, 2) + [0, 1e8], np.full(300, 0.1)]
    predictions = labels + normal(300, 3, seed=1)
    found = gathered(Regression, labels, predictions)
    for name, metric in {
        "mse": metrics.mean_squared_error,
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
    }.items():
        close(getattr(found, name), metric(labels, predictions))
    assert_close(
        found.per_column.r2, [*map(metrics.r2_score, labels.T[:2], predictions.T), 0], 1e-7
    )
    assert_close(
        found.per_column.correlation[1], np.corrcoef(labels[:, 1], predictions[:, 1])[0, 1], 1e-7
    )


def test_evaluate_runs_the_model_outside_training_mode(sd):
    x, y = sd.placeholder("x", (None, 5)), sd.placeholder("y", (None,), "int64")
    scores = sd.nn.softmax(sd.nn.dropout(x, 0.9))
    expected = metrics.confusion_matrix(CLASSES, LOGITS.argmax(1), labels=range(5))
    for data, labels in [
        ({"x": LOGITS, "y": CLASSES}, y),
        ({"x": LOGITS, "answers": CLASSES}, "answers"),
        ([(LOGITS[:7], CLASSES[:7]), (LOGITS[7:], CLASSES[7:])], "answers"),
    ]:
        close(sd.evaluate(data, scores, labels).confusion_matrix, expected)
    first, second = sd.evaluate(
        {x: LOGITS, y: CLASSES}, scores, y, [Classification(), Calibration()]
    )
    assert first.examples == second.reliability().count.sum() == 300


def test_reports():
    found = Classification(["cat", "dog", "eel"]).update([0, 1, 1, 2], np.eye(3)[[0, 1, 2, 2]])
    assert repr(found).splitlines()[:2] == ["examples        4", "accuracy   0.7500"]
    assert ["dog", "1.0000", "0.5000", "0.6667", "2"] in map(str.split, str(found).splitlines())
    assert repr(found.reset()) == "<Classification of nothing>"


@pytest.mark.parametrize("kind", [Classification, Binary, ROC, Calibration, Regression])
def test_plots(figures, kind):
    figure = kind(["a", "b", "c", "$\\d$"]).update(TRUTHS, SCORES).plot()
    figure.canvas.draw()
    assert all(axes.has_data() and axes.get_xlabel() for axes in figure.axes)


@pytest.mark.parametrize(("backend", "left_open"), [("inline", 0), ("widget", 1)])
def test_a_notebook_shows_a_plot_once(figures, monkeypatch, backend, left_open):
    """The inline back end would show an open figure again at the end of the cell."""
    figure = Classification().update(TRUTHS, SCORES).plot()
    monkeypatch.setattr(pyplot, "get_backend", lambda: backend)
    assert figure._repr_mimebundle_(include=None, exclude=None) is None
    assert len(pyplot.get_fignums()) == left_open


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Classification().update([5], [[0, 1]]), "label 5 is out of range"),
        (lambda: Classification().update([0.5], [[0, 1]]), "got 0.5"),
        (lambda: Classification().update([1], [0.7]), "see Binary"),
        (lambda: Classification().update([0], [[np.nan, 1]]), "without NaN"),
        (lambda: Classification().update([0], [[0, 1]]).update([0], [[0, 1, 2]]), "2 columns"),
        (lambda: Classification().accuracy, "at least one example"),
        (lambda: Binary().update([1], [2.5]), "sigmoid or the softmax"),
        (lambda: Binary().update([-1], [0.5]), "labels of 0 or 1"),
        (lambda: Binary().merge(Binary(threshold=0.1)), "same settings"),
        (lambda: Regression().update([1, 2], [[1, 2], [3, 4]]), "a label for each"),
        (lambda: Regression().update([1, 2, 3], [1, 2]), "labels of shape"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(SameDiffError, match=message):
        mistake()


def test_evaluate_names_its_mistakes():
    sd = SameDiff("numpy")
    x = sd.placeholder("x", (None, 5))
    with pytest.raises(SameDiffError, match="no variable is named 'y'"):
        sd.evaluate({x: LOGITS}, x, "y")
    with pytest.raises(SameDiffError, match="such as Classification()"):
        sd.evaluate({x: LOGITS}, x, x, Regression)
