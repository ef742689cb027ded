"""Metrics that take a weight for each row, so that a bootstrap need not copy or sort again.

A figure that the rows cannot give, such as the recall of an absent grade, is NaN.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from aptos.base.arrays import Array
from aptos.base.grades import GRADES

DISTANCE = np.subtract.outer(GRADES, GRADES) ** 2


def ratio(part: Any, whole: Any) -> Any:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.true_divide(part, whole)


def crosstab(
    rows: ArrayLike, columns: ArrayLike, shape: tuple[int, int], weights: Array | None = None
) -> Array:
    cells = np.asarray(rows, int) * shape[1] + np.asarray(columns, int)
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)


def confusion(truth: ArrayLike, grades: ArrayLike, weights: Array | None = None) -> Array:
    """Rows are true grades. Always 5 x 5, whichever grades are present."""
    return crosstab(truth, grades, DISTANCE.shape, weights)


def kappa_of(matrix: Array) -> float:
    chance = np.outer(matrix.sum(axis=1), matrix.sum(axis=0))
    return float(1 - ratio((DISTANCE * matrix).sum() * matrix.sum(), (DISTANCE * chance).sum()))


def kappa(truth: ArrayLike, grades: ArrayLike, weights: Array | None = None) -> float:
    """Quadratic weighted kappa."""
    return kappa_of(confusion(truth, grades, weights))


def auc_of(counts: Array) -> float:
    """The area under the ROC curve, from negatives (row 0) and positives (row 1) at each rank."""
    negatives, positives = counts
    beaten = np.cumsum(negatives) - negatives / 2
    return float(ratio((positives * beaten).sum(), positives.sum() * negatives.sum()))


def rates_of(counts: Array) -> dict[str, float]:
    (true_no, false_yes), (false_no, true_yes) = counts
    return {
        "sensitivity": float(ratio(true_yes, true_yes + false_no)),
        "specificity": float(ratio(true_no, true_no + false_yes)),
        "ppv": float(ratio(true_yes, true_yes + false_yes)),
        "npv": float(ratio(true_no, true_no + false_no)),
    }
