"""Several models on several sets, as one table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aptos.data.columns import Columns
from aptos.data.spreadsheets import TableSource
from aptos.evaluation.cases import Cases, Level
from aptos.evaluation.ground_truth import GroundTruth, read_ground_truth
from aptos.evaluation.loading import load_cases, name_of
from aptos.evaluation.summary import compare, graded, measure, target_of


def league(
    pairs: Sequence[tuple[TableSource, TableSource]],
    columns: Columns = Columns(),
    prediction_column: str | None = None,
    level: Level | None = None,
    sensitivity: float | None = None,
) -> list[dict[str, Any]]:
    """An entry for each pair of predictions and labels, set by set.

    Each later entry of a set has a `comparison`: itself minus the set's first, which is `against`.
    """
    keys = [
        Path(name).resolve() if (name := name_of(labels, "")) else id(labels) for _, labels in pairs
    ]
    truths: dict[object, GroundTruth] = {}
    for key, (predictions, labels) in zip(keys, pairs, strict=True):
        if key not in truths:
            truths[key] = read_ground_truth(labels, predictions, columns, prediction_column)
    loaded = [(source, truths[key]) for key, (source, _) in zip(keys, pairs, strict=True)]
    all_cases = load_cases(loaded, columns, prediction_column, level, sensitivity)
    sets: dict[object, list[tuple[Cases, dict[str, Any]]]] = {}
    rows = zip(keys, pairs, all_cases, strict=True)
    for number, (key, (predictions, labels), cases) in enumerate(rows, start=1):
        entries = sets.setdefault(key, [])
        first = entries[0] if entries else None
        entry = {
            "labels": first[1]["labels"] if first else name_of(labels, f"labels {len(sets)}"),
            "predictions": name_of(predictions, f"predictions {number}"),
            "level": cases.level,
            **measure(cases.table, brief=True),
            "without_prediction": len(cases.without_prediction),
            "seen": int((graded(cases.table)["seen_in"] != "").sum()),
            "target_sensitivity": target_of(cases.table),
            "against": first and first[1]["predictions"],
            "comparison": first and compare(graded(cases.table), graded(first[0].table)),
        }
        entries.append((cases, entry))
    return [entry for entries in sets.values() for _, entry in entries]
