"""Joining each table of predictions to its corrected labels, at the level of the evaluation."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import pandas as pd

from aptos.base.errors import InputError, some
from aptos.base.work import warn
from aptos.data.columns import Columns
from aptos.data.corrections import Correctable, correct
from aptos.data.labels import Matches, match
from aptos.data.names import squeeze
from aptos.data.patient_groups import normalize_patient_id
from aptos.data.spreadsheets import TableSource
from aptos.evaluation.cases import (
    PREDICTIONS,
    Cases,
    Level,
    Predictions,
    join_labels,
    read_predictions,
)
from aptos.evaluation.ground_truth import GroundTruth
from aptos.evaluation.identities import assign_identities, assign_label_identities
from aptos.evaluation.levels import (
    aggregate_cases,
    aggregate_labels,
    aggregate_predictions,
    find_multiple_visits,
)
from aptos.runs.decision import check_sensitivity

LEVELS: tuple[Level, ...] = get_args(Level)


@dataclass(frozen=True)
class _Pair:
    """`target` has the labels matched to the images. It is None unless both tables name images."""

    source: TableSource
    predictions: Predictions
    truth: GroundTruth
    target: Correctable | None

    @property
    def name(self) -> str:
        return name_of(self.source, PREDICTIONS)


def name_of(source: TableSource, otherwise: str) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else otherwise


def load_cases(
    sources: Sequence[tuple[TableSource, GroundTruth]],
    columns: Columns,
    prediction_column: str | None,
    level: Level | None,
    sensitivity: float | None,
) -> list[Cases]:
    """Return the cases of each pair of predictions and labels.

    `level` defaults to the finest that the first pair with the same labels allows. The first
    predictions must have `prediction_column`, and the others use it if they have it.
    """
    if sensitivity is not None:
        check_sensitivity(sensitivity)
    pairs = []
    for index, (source, truth) in enumerate(sources):
        predictions = read_predictions(source, prediction_column, is_column_optional=index > 0)
        if sensitivity is not None:
            predictions.table["target_sensitivity"] = sensitivity
        pairs.append(_Pair(source, predictions, truth, _match_images(predictions, truth)))
    targets = [pair.target for pair in pairs if pair.target]
    if columns.corrections and len(targets) < len(pairs):
        raise InputError("--corrections needs predictions and labels that name their images.")
    if columns.name_pattern and all(
        "image" not in (pair.predictions.level, pair.truth.level) for pair in pairs
    ):
        raise InputError("--name-pattern needs predictions or labels that name their images.")
    if unmatched := [label.image for label in correct(targets, columns.corrections, columns)]:
        warn(f"Left out {len(unmatched):,} corrections that are in no set: {some(unmatched, 3)}")
    # One file can hold both sides, if the labels' column is named and is not the predictions'.
    predicted = squeeze(prediction_column or "grade")
    has_two_columns = squeeze(columns.grade or predicted) != predicted
    levels: dict[GroundTruth, Level] = {}
    results = []
    for pair in pairs:
        cases = _join_pair(pair, levels.get(pair.truth, level), columns, has_two_columns)
        levels[pair.truth] = cases.level
        results.append(cases)
    return results


def _match_images(predictions: Predictions, truth: GroundTruth) -> Correctable | None:
    if (predictions.level, truth.level) != ("image", "image"):
        return None
    names, hashes = (predictions.table[name].tolist() for name in ("image", "sha256"))
    return Correctable(match(truth.labels, names), names, hashes.__getitem__, set_id=truth)


def _join_pair(pair: _Pair, level: Level | None, columns: Columns, has_two_columns: bool) -> Cases:
    finest = max(pair.predictions.level, pair.truth.level, key=LEVELS.index)
    if (level := level or finest) not in (allowed := LEVELS[LEVELS.index(finest) :]):
        raise InputError(
            f"{pair.name} and its labels allow the level {' or '.join(allowed)}. Received: {level}"
        )
    if pair.target:
        table = pair.predictions.table
        cases = join_labels(table, pair.target.matches, "image", columns.name_pattern)
    else:
        cases = _join_units(pair, level, columns.name_pattern)
    if (cases.table["grade"] == cases.table["truth"]).all():
        _check_not_the_labels(pair, has_two_columns)
    _warn_on_anomalies(cases.table, pair.name)
    if level != cases.level:
        known = cases.table[["patient", *["eye"] * (level == "eye")]].ne("").all(axis=1)
        if not known.any():
            raise InputError(
                f"Neither {pair.name} nor its labels say which {level} an image shows. If the file "
                "names do, describe them with --name-pattern."
            )
        if unknown := (~known).sum():
            warn(
                f"{unknown:,} images of {pair.name} each count alone, since their {level} is "
                "unknown."
            )
    return aggregate_cases(cases, level)


def _join_units(pair: _Pair, level: Level, name_pattern: str | None) -> Cases:
    """Aggregate both tables to `level` and then join them, since one of them names no images."""
    table, labels = pair.predictions.table, pair.truth.labels
    if pair.predictions.level == "image":
        table, _ = assign_identities(table, Matches({}, []), name_pattern)
    if pair.truth.level == "image":
        labels = assign_label_identities(labels, name_pattern)
    multiple_visits = find_multiple_visits(table, labels)
    units = aggregate_predictions(table, level, multiple_visits)
    matches = match(aggregate_labels(labels, level, multiple_visits), units["image"].tolist())
    unmatched = units.iloc[[index for index in range(len(units)) if index not in matches.found]]
    patients = {*unmatched["patient"]}, {label.patient for label in matches.missing}
    if ambiguous := multiple_visits.intersection(*(map(normalize_patient_id, p) for p in patients)):
        warn(
            f"{len(ambiguous):,} patients have several visits, of which some cannot be matched "
            f"and are left out: {some(sorted(ambiguous), 3)}. Give {pair.name} and its labels "
            "the same `visit_date` column."
        )
    cases = join_labels(units, matches, level)
    return replace(cases, table=cases.table.set_index("image", drop=False))


def _warn_on_anomalies(table: pd.DataFrame, name: str) -> None:
    if (truth := table["truth"]).nunique() == 1:
        warn(
            f"Every label from {truth.index[0]} on is grade {truth.iloc[0]}, so kappa and AUC mean "
            "nothing. Kaggle's sample_submission.csv looks like this, and is not a label file."
        )
    if (models := len(set(table["model"]) - {""})) > 1:
        warn(f"The rows of {name} come from {models} different graders or settings.")
    if reviewed := table["reviewed"].sum():
        warn(
            f"{reviewed:,} labels come from the review page or a table of predictions, where a "
            "grader's result was in view. Agreement with that grader is likely to be higher than "
            "with blind labels."
        )


def _check_not_the_labels(pair: _Pair, has_two_columns: bool) -> None:
    """Predictions without one mistake may be the labels, read a second time."""
    if rivals := pair.predictions.rivals:
        raise InputError(
            f"{pair.name}: the grades equal the labels in every row, so the predictions could be "
            f"in {rivals}. Name their column with --prediction-column."
        )
    source, path = pair.source, pair.truth.path
    is_one_file = path and isinstance(source, str | os.PathLike) and path.samefile(source)
    if is_one_file and not has_two_columns:
        raise InputError(
            f"{pair.name} was given twice, which scores the labels against themselves."
        )
