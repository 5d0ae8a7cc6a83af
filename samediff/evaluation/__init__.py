"""Measures of a model's predictions, which add up over batches. See `SameDiff.evaluate`."""

from samediff.evaluation.base import Evaluation
from samediff.evaluation.calibration import Calibration
from samediff.evaluation.classification import Binary, Classification
from samediff.evaluation.regression import Regression
from samediff.evaluation.roc import ROC

__all__ = ["ROC", "Binary", "Calibration", "Classification", "Evaluation", "Regression"]
