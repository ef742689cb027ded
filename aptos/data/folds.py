"""Stratified folds that keep each patient and each set of duplicates on one side."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedKFold

from aptos.base.arrays import Array
from aptos.base.files import digest
from aptos.base.grades import GRADES
from aptos.data.sets import Sample


def split(samples: Sequence[Sample], count: int, seed: int, by_set: bool = True) -> list[int]:
    """With `by_set`, each set's grades count as grades of their own, so each fold gets some."""
    grades = [one.entry.grade + by_set * len(GRADES) * one.entry.source for one in samples]
    groups = [sample.group for sample in samples]
    digests = [sample.photograph.sha256 for sample in samples]
    folds: list[int] = assign_folds(grades, groups, digests, count, seed).tolist()
    return folds


def assign_folds(
    grades: ArrayLike, groups: ArrayLike, digests: Sequence[str], count: int, seed: int
) -> Array:
    """A fold for each row, stratified by each group's worst grade.

    Groups are shuffled by their content, so the order and the names of the files do not matter,
    and adding a few images moves only a few others.
    """
    order = [digest(f"{seed}{each}".encode()) for each in digests]
    rows = pd.DataFrame({"grade": np.asarray(grades), "group": np.asarray(groups), "order": order})
    table = rows.groupby("group").agg({"grade": "max", "order": "min"}).sort_values("order")
    folds = np.arange(len(table)) % count
    if table["grade"].value_counts().max() >= count:
        with warnings.catch_warnings(action="ignore"):  # A rare grade cannot be in every fold.
            for fold, (_, held) in enumerate(StratifiedKFold(count).split(table, table["grade"])):
                folds[held] = fold
    return pd.Series(folds, table.index)[rows["group"]].to_numpy()
