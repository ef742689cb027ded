"""Bootstrap intervals. Whole groups are drawn, since a patient's two eyes are not independent."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from aptos.base.arrays import Array

RESAMPLES = 1000
Figures = dict[str, float]
Statistic = Callable[[Array], Figures]


def with_intervals(statistic: Statistic, groups: ArrayLike) -> dict[str, float | list[float]]:
    """Each figure of `statistic(weights)`, followed by its 95% interval as NAME_interval."""
    names, members = np.unique(np.asarray(groups), return_inverse=True)
    random, count = np.random.default_rng(0), len(names)
    draws = []
    for _ in range(RESAMPLES):
        times = np.bincount(random.integers(count, size=count), minlength=count).astype(float)
        draws.append(list(statistic(times[members]).values()))
    figures = statistic(np.ones(len(members)))
    result: dict[str, float | list[float]] = {}
    for (name, value), column in zip(figures.items(), np.transpose(draws), strict=True):
        defined = column[np.isfinite(column)]
        result[name] = value
        result[f"{name}_interval"] = np.percentile(
            defined if len(defined) else [np.nan], (2.5, 97.5)
        ).tolist()
    return result


def difference(one: Statistic, other: Statistic) -> Statistic:
    """`one` minus `other` on the same resample, which is what makes the interval a paired one."""

    def statistic(weights: Array) -> Figures:
        first, second = one(weights), other(weights)
        return {name: first[name] - second[name] for name in first if name in second}

    return statistic
