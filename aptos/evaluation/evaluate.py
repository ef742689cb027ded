"""`evaluate`: predictions and labels in, figures out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from aptos.base.errors import InputError
from aptos.base.work import hearing_warnings
from aptos.data.columns import Columns
from aptos.data.labels import Label
from aptos.data.spreadsheets import TableSource
from aptos.evaluation.cases import PREDICTIONS, Cases, Level
from aptos.evaluation.ground_truth import read_ground_truth
from aptos.evaluation.loading import load_cases, name_of
from aptos.evaluation.summary import summarise


@dataclass(frozen=True)
class Evaluation:
    """`summary` is the object that `evaluate --json` prints. `heard` was said on the way to it."""

    title: str
    cases: Cases
    summary: dict[str, Any]
    heard: Sequence[str] = ()


def evaluate(
    predictions: TableSource,
    labels: TableSource | Sequence[Label],
    by: Sequence[str] = (),
    compare: TableSource | Sequence[TableSource] | None = None,
    columns: Columns = Columns(),
    prediction_column: str | None = None,
    level: Level | None = None,
    sensitivity: float | None = None,
) -> Evaluation:
    """Each table is a path or a DataFrame. docs/evaluation.md describes the options."""
    if isinstance(compare, str | os.PathLike | pd.DataFrame):
        compare = [compare]
    is_one_frame = isinstance(labels, pd.DataFrame) and predictions is labels
    if is_one_frame and not (prediction_column or columns.grade):
        raise InputError("One DataFrame was given twice. Name its `prediction_column`.")
    with hearing_warnings() as heard:
        truth = read_ground_truth(labels, predictions, columns, prediction_column, by)
        pairs = [(source, truth) for source in (predictions, *(compare or ()))]
        cases, *compared = load_cases(pairs, columns, prediction_column, level, sensitivity)
    names = (name_of(other, f"table {number}") for number, other in enumerate(compare or (), 2))
    title = Path(name_of(predictions, PREDICTIONS)).name
    return Evaluation(
        title, cases, summarise(cases, dict(zip(names, compared, strict=True))), heard
    )
