"""Reading the labels of an evaluation, and refusing predictions that were given in their place."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from aptos.base.errors import InputError
from aptos.data.columns import Columns, Sheet
from aptos.data.labels import Label, labels_in, read_labels
from aptos.data.names import squeeze
from aptos.data.prediction_tables import is_prediction_table
from aptos.data.spreadsheets import TableSource
from aptos.evaluation.cases import PREDICTIONS, Level, level_of

ARGUMENT_ORDER = "The order is: aptos evaluate PREDICTIONS LABELS"


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """Labels that are ready to be joined to any number of predictions. `path` is their source."""

    labels: Sequence[Label]
    level: Level
    path: Path | None


def read_ground_truth(
    source: TableSource | Sequence[Label],
    predictions: TableSource,
    columns: Columns,
    prediction_column: str | None,
    by: Sequence[str] = (),
) -> GroundTruth:
    """Read the labels in `source`. `predictions` serves only to detect swapped arguments."""
    if isinstance(predictions, str | os.PathLike) and Path(predictions).is_dir():
        raise InputError(f"{predictions} is a directory, not predictions. {ARGUMENT_ORDER}")
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        columns.check_no_column_named("The labels are a list")
        return GroundTruth(source, "image", None)
    path = None if isinstance(source, pd.DataFrame) else Path(source)
    if path and path.is_dir():
        columns.check_no_column_named(f"{path} is a directory")
        return GroundTruth(read_labels(path, columns, by), "image", path)
    sheet = Sheet(source, columns)
    if not prediction_column:
        _check_not_swapped(sheet, predictions, columns)
    if (level := level_of(sheet)) != "image":
        sheet.take_patients_for_images()
    return GroundTruth(labels_in(sheet, columns, by), level, path)


def _check_not_swapped(label_sheet: Sheet, predictions: TableSource, columns: Columns) -> None:
    """Raise `InputError` if only the labels have the columns of a model's output."""
    if columns.grade and squeeze(columns.grade) in set(label_sheet.keys) - {"grade"}:
        return
    if not is_prediction_table(label_sheet):
        return
    sheet = Sheet(predictions, Columns(), PREDICTIONS)
    if not (is_prediction_table(sheet) or "score" in sheet.keys):
        raise InputError(
            f"The arguments are swapped: {label_sheet.table.path} holds a model's predictions, and "
            f"{sheet.table.path} does not. {ARGUMENT_ORDER}. If the order is right, name both "
            "columns, with --prediction-column and --grade-column."
        )
